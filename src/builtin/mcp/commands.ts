/** The chat's commands: `/mcp`, and one for each prompt that a server has. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { SlashCommand } from "../../plugin/index.ts"
import { counted } from "../wording.ts"
import { timeoutsOf } from "./config.ts"
import { partOf } from "./content.ts"
import { within } from "./link.ts"
import type { Prompt } from "./listing.ts"
import type { Server } from "./server.ts"
import type { Offered, State } from "./state.ts"

const linesOf = ({ alias, offered, problem }: State) => {
  const state = problem !== undefined ? "failed" : offered ? "connected" : "starting"
  const counts = offered
    ? [counted(offered.tools.length, "tool"), counted(offered.listing.prompts.length, "prompt")]
    : []
  const notes = [...(problem === undefined ? [] : [problem]), ...(offered?.warnings ?? [])]
  return [`${alias}: ${[state, ...counts].join(", ")}`, ...notes.map((note) => `  ${note}`)]
}

export const report = (states: ReadonlyArray<State>) => states.flatMap(linesOf).join("\n")

const usageOf = (prompt: Prompt) =>
  (prompt.arguments ?? []).map(({ name, required }) => (required === true ? `<${name}>` : `[${name}]`)).join(" ")

/** Arguments go in order or as `name=value`, with quotes around spaces. The last takes whatever is left. */
const argumentsIn = (line: string, names: ReadonlyArray<string>) => {
  const given = new Map<string, string>()
  const loose: Array<{ readonly value: string; readonly typed: string }> = []
  for (const [typed, name = "", text = ""] of line.matchAll(/(?:([\w.-]+)=)?("[^"]*"|'[^']*'|\S+)\s*/g)) {
    const value = text.replace(/^(["'])(.*)\1$/s, "$2")
    if (names.includes(name)) given.set(name, value)
    else loose.push({ value: name === "" ? value : typed.trim(), typed })
  }
  const open = names.filter((name) => !given.has(name))
  const rest = loose.splice(Math.max(open.length - 1, 0))
  const values = [
    ...loose.map(({ value }) => value),
    rest.length > 1
      ? rest
          .map(({ typed }) => typed)
          .join("")
          .trim()
      : rest[0]?.value
  ]
  for (const [at, name] of open.entries()) if (values[at] !== undefined) given.set(name, values[at])
  return { given, extra: open.length === 0 ? values[0] : undefined }
}

const getPrompt = Effect.fnUntraced(function* (server: Server, prompt: Prompt, line: string) {
  const wanted = prompt.arguments ?? []
  const { given, extra } = argumentsIn(
    line,
    wanted.map(({ name }) => name)
  )
  const missing = wanted.find(({ name, required }) => required === true && !given.has(name))
  if (missing !== undefined) return yield* Effect.fail(`It needs "${missing.name}". It takes: ${usageOf(prompt)}`)
  const params = { name: prompt.name, arguments: Object.fromEntries(given) }
  const { messages } = yield* server.link.pipe(
    Effect.flatMap(({ request }) =>
      within(timeoutsOf(server.settings).call, "timeout")(request({ method: "prompts/get", params }))
    ),
    Effect.scoped,
    Effect.mapError(({ message }) => server.tell(message))
  )
  const texts = [messages]
    .flat()
    .filter(Predicate.isObject)
    .map(({ content, role }) => {
      const part = partOf(content)
      const text = part.type === "text" ? part.text : `[The prompt's ${part.type} is left out.]`
      return role === "assistant" ? `Assistant: ${text}` : text
    })
  if (texts.length === 0) return yield* Effect.fail("The server gave no messages.")
  return { prompt: [server.conceal(texts.join("\n\n")), ...(extra === undefined ? [] : [extra])].join("\n\n") }
})

const typable = (name: string) => name.toLowerCase().replace(/[^\w:.-]+/g, "-")

/** A prompt is `/name`, or `/alias:name` if that is not its alone. */
export const promptCommands = (all: ReadonlyArray<Offered>, taken: ReadonlyArray<string>) => {
  const prompts = all.flatMap(({ server, listing }) => listing.prompts.map((prompt) => ({ server, prompt })))
  const names = [...taken, ...prompts.map(({ prompt }) => typable(prompt.name))]
  return prompts.map(({ server, prompt }): SlashCommand & { readonly name: string } => {
    const name = typable(prompt.name)
    return {
      name: names.indexOf(name) === names.lastIndexOf(name) ? name : typable(`${server.alias}:${name}`),
      description: server.tell(`${usageOf(prompt)} ${prompt.description ?? ""} (${server.alias})`).trim(),
      run: ({ argument }) => getPrompt(server, prompt, argument)
    }
  })
}
