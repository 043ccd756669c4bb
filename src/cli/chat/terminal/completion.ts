/** Tab, and the commands that are listed while one is typed. */
import * as Effect from "effect/Effect"
import { oneLine } from "../../render/text.ts"
import { type Command, commandIn } from "../commands.ts"
import { pathsAfter } from "../mentions.ts"
import { fit, type Lines, type Look, padded, paint, widest } from "../render/look.ts"

const startingWith = (commands: ReadonlyArray<Command>, draft: string) =>
  commands.filter(({ name }) => draft !== "" && `/${name}`.startsWith(draft.toLowerCase()))

const MOST_SHOWN = 20

/** As many choices as fit on a small screen, and how many more there are. */
export const firstOf = (rows: Lines): Lines =>
  rows.length <= MOST_SHOWN ? rows : [...rows.slice(0, MOST_SHOWN - 1), `  … ${rows.length - MOST_SHOWN + 1} more`]

/** The commands that a draft may be the start of. */
export const menuFor = (commands: ReadonlyArray<Command>, draft: string) => {
  const found = startingWith(commands, draft)
  const heads = found.map(({ name, takes = "" }) => `  /${name} ${takes}`)
  const rows = found.map(({ description }, at) => `${padded(heads[at]!, widest(heads))}  ${oneLine(description)}`)
  const lines = (look: Look): Lines => firstOf(rows).map((row) => paint(look, fit(look, row), "dim"))
  return found.length > 0 ? lines : undefined
}

const sharedStart = (a: string, b: string) => {
  let length = 0
  while (length < a.length && a[length] === b[length]) length++
  return a.slice(0, length).replace(/\p{Surrogate}$/u, "")
}

/** The draft with as much added as is certain, and the arguments that are left to choose from. */
export const complete = Effect.fnUntraced(function* (
  commands: ReadonlyArray<Command>,
  draft: string,
  workspace: string
) {
  const paths = yield* pathsAfter(draft, workspace)
  if (paths !== undefined) {
    const shared =
      paths.length === 0
        ? draft
        : paths
            .map((each) => each.draft)
            .reduce(sharedStart)
            .replace(/\\$/, "")
    return {
      draft: shared.length < draft.length ? draft : shared,
      choices: paths.length > 1 ? paths.map(({ name }) => name) : []
    }
  }
  if (!draft.startsWith("/")) return undefined
  const names = startingWith(commands, draft).map(({ name }) => `/${name} `)
  if (names.length > 0) return { draft: names.reduce(sharedStart), choices: [] }
  const given = commandIn(draft)
  const command = commands.find(({ name }) => name === given?.name)
  if (given === undefined || command?.choices === undefined) return { draft, choices: [] }
  const all = yield* Effect.orElseSucceed(command.choices, () => [])
  const choices = all.filter((choice) => choice.startsWith(given.argument))
  if (choices.length === 0) return { draft, choices }
  return { draft: `/${command.name} ${choices.reduce(sharedStart)}`, choices: choices.length > 1 ? choices : [] }
})
