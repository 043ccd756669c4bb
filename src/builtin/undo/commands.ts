/** `/undo` and `/rewind`. The files go back first and the conversation last, so the same command finishes a killed one. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { InvalidInput, textOf } from "../../core/index.ts"
import { type EntryOf, readTape, Tapes, TapeStore } from "../../tape/index.ts"
import { printable } from "../fs/Workspace.ts"
import { firedIn } from "../schedule/plugin.ts"
import { ellipsize } from "../text.ts"
import { singleLine } from "../wording.ts"
import { OVER_LIMIT } from "./changes.ts"
import type { Input } from "./plugin.ts"
import { type Outcome, restore } from "./restore.ts"
import { readKey } from "./seal.ts"
import { hold, type RecordedTurn, turnsIn, type Work, workOf } from "./work.ts"

const refuse = (message: string) => new InvalidInput({ message })
const NO_TURN = "This session has no turn to take back."

const brief = (text: string, most: number) => ellipsize(singleLine(text), most)

/** What a person typed to start the turn, without what they attached. */
const promptOf = ({ entries }: RecordedTurn) => {
  const first = entries.find((entry) => entry.kind === "message" && entry.message.role === "user" && !entry.source)
  if (first?.kind !== "message" || entries.some((each) => each.kind === "hidden" && each.target === first.position))
    return undefined
  const { content } = first.message
  const text = textOf(Predicate.isString(content) ? content : content.slice(0, 1))
  return text === "" || firedIn(text) !== undefined ? undefined : text
}

const titleOf = (turn: RecordedTurn, most: number) => brief(promptOf(turn) ?? "(no message of yours)", most)

const callLine = ({ name, arguments: given }: EntryOf<"tool_started">) => {
  const subject = given["command"] ?? given["path"]
  return `${name} ${brief(Predicate.isString(subject) ? subject : JSON.stringify(given), 200)}`
}

const HEADINGS: ReadonlyArray<readonly [Outcome, string]> = [
  ["restored", "Restored:"],
  ["removed", "Removed:"],
  ["changed", "Not restored, because you or a command changed them since:"],
  ["partly", "Restored only as far back as a change by you or a command:"],
  ["large", `Not restored, because they were ${OVER_LIMIT}:`]
]

const section = (heading: string, lines: ReadonlyArray<string>) =>
  lines.length === 0 ? [] : [heading, ...lines.map((line) => `  ${line}`)]

const fileLines = (outcomes: ReadonlyMap<string, Outcome>) =>
  HEADINGS.flatMap(([wanted, heading]) =>
    section(
      heading,
      [...outcomes].flatMap(([path, outcome]) => (outcome === wanted ? [printable(path)] : []))
    )
  )

const hasUserCommand = ({ entries }: RecordedTurn) =>
  entries.some((entry) => entry.kind === "message" && entry.source === "command")

const remainderLines = ({ calls, changes, unknown }: Work, turns: ReadonlyArray<RecordedTurn>) => [
  ...section("Not undone. Whatever these did remains:", calls.map(callLine)),
  ...(turns.some(hasUserCommand) ? ["The model no longer sees your later ! commands. Whatever they did remains."] : []),
  ...section("These children have yet to finish, or their sessions are gone, so their changes may remain:", unknown),
  ...(changes.includes(undefined) ? ["Some saved copies cannot be opened: their key is missing or has changed."] : [])
]

const PUT_BACK: ReadonlyArray<Outcome> = ["restored", "removed", "untouched"]

/** What the model is told stays done. */
const remainingOf = ({ calls, unknown }: Work, outcomes: ReadonlyMap<string, Outcome>) => [
  ...calls.map(({ name, asked }) => `${name} ${asked}`),
  ...[...outcomes].flatMap(([path, outcome]) =>
    PUT_BACK.includes(outcome) ? [] : `The file ${JSON.stringify(path)} was not put back.`
  ),
  ...unknown.map((agent) => `Whatever the agent "${agent}" did for you may remain.`)
]

/** Takes back the turn with this number, by default the last, and all after it. */
const takeBack = Effect.fnUntraced(function* (
  { namespace, session }: Input,
  keyFile: string | undefined,
  number?: number
) {
  const id = { namespace, session }
  if ((yield* readTape(id, { limit: 1 })).length === 0) return yield* refuse(NO_TURN)
  const lease = yield* hold(id, "A turn")
  const all = turnsIn(yield* readTape(id))
  if (all.length === 0) return yield* refuse(NO_TURN)
  const turns = all.slice((number ?? all.length) - 1)
  const [first] = turns
  if (first === undefined) return yield* refuse(`There is no turn ${number}. /rewind lists them.`)
  const key = keyFile === undefined ? undefined : yield* Effect.orElseSucceed(readKey(keyFile, "fail"), () => undefined)
  const work = yield* workOf(id, turns, key)

  return yield* Effect.uninterruptible(
    Effect.gen(function* () {
      const { outcomes, failures } = yield* restore(work.changes.filter(Predicate.isNotUndefined))
      if (failures.length > 0) {
        const heading = "Some files could not be put back, so the conversation stays. Fix this, and try again:"
        return yield* refuse([...section(heading, failures), ...fileLines(outcomes)].join("\n"))
      }
      const rewinding = Tapes.rewind(id, { before: first.start.turn, remaining: remainingOf(work, outcomes) })
      // The rewind uses the lease that is held, so no turn can come between the files and the conversation.
      yield* Effect.updateService(rewinding, TapeStore, (store) => ({ ...store, acquire: () => Effect.succeed(lease) }))
      const what = turns.length === 1 ? `turn ${all.length}` : `turns ${number} to ${all.length}`
      return [`Took back ${what}: ${titleOf(first, 50)}`, ...fileLines(outcomes), ...remainderLines(work, turns)].join(
        "\n"
      )
    })
  )
}, Effect.scoped)

export const undo = (input: Input, keyFile: string | undefined) =>
  input.argument === ""
    ? takeBack(input, keyFile)
    : Effect.fail(refuse("It takes back one turn, and has no argument. To take back several, use /rewind."))

export const rewind = Effect.fnUntraced(function* (input: Input, keyFile: string | undefined) {
  const { argument, namespace, session } = input
  if (/^[1-9]\d*$/.test(argument)) return yield* takeBack(input, keyFile, Number(argument))
  if (argument !== "") return yield* refuse("Give the number of a turn. /rewind lists them.")
  const turns = turnsIn(yield* readTape({ namespace, session }))
  if (turns.length === 0) return NO_TURN
  const width = String(turns.length).length
  const rows = turns.map((turn, at) => `${String(at + 1).padStart(width + 2)}  ${titleOf(turn, 70)}`)
  return [...rows, "/rewind and a number takes back that turn and all after it."].join("\n")
})
