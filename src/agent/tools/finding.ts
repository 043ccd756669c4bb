/** An agent with too many tools shows its model a few, and a tool that finds and loads the others. */
import * as Tool from "effect/ai/Tool"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { byIdentity } from "../../core/data/byIdentity.ts"
import { clip } from "../../core/text/clip.ts"
import { AbortTurn } from "../../core/Errors.ts"
import { textOf } from "../../core/Message.ts"
import type { ToolSpec } from "../../core/ModelRequest.ts"
import { rankByWords } from "../../tape/search/rank.ts"
import { wireName, wirePrefix } from "../../core/text/wireName.ts"
import { sinceAnchor } from "../../tape/context/anchors.ts"
import type { Entry } from "../../tape/Entry.ts"
import { rewoundIn } from "../../tape/turns.ts"
import { Attempt } from "../Attempt.ts"
import { type Resident, residentContents } from "../model/reminders.ts"
import type { MountedAgent } from "../MountedAgent.ts"
import { type MountedTool, mountTool } from "./MountedTool.ts"
import type { Owned } from "../../stage/Owner.ts"
import { leave } from "../../stage/pluginScope.ts"

const LOADED = "tools.loaded"

/** The most tools that one search loads, and the most characters of schemas that are shown with no search. */
const [MOST_FOUND, ALWAYS_SHOWN] = [8, 14_000]

const Find = Tool.make("agent.find_tools", {
  parameters: Schema.Struct({
    query: Schema.NonEmptyString.annotate({ description: "Words for what you want to do, or the names of tools." })
  })
})
  .annotate(Tool.Readonly, true)
  .annotate(Tool.Strict, true)

const hasTooMany = ({ specs, limits }: MountedAgent) => specs.length > limits.tools

/** The tools of the plugins that have the fewest are always shown, as far as they fit in half of the limit. */
const split = byIdentity(({ specs, tools, limits }: MountedAgent) => {
  const byPlugin = Arr.groupBy(specs, ({ name }) => tools.get(name)!.owner.plugin)
  const small: Array<ToolSpec> = []
  for (const group of Object.values(byPlugin).sort((a, b) => a.length - b.length))
    if (small.length + group.length < limits.tools / 2 && JSON.stringify([small, group]).length <= ALWAYS_SHOWN)
      small.push(...group)
  const hidden = specs.filter((spec) => !small.includes(spec))
  const families = Object.entries(
    Arr.groupBy(hidden, ({ name }) => wirePrefix(/^([^.]+\.){1,2}|^[^_]*/.exec(name)![0]))
  )
  const description =
    `You have ${hidden.length} more tools than are shown. This finds up to ${MOST_FOUND} of them, which you can then call. ` +
    `Their names begin with: ${clip(families.map(([start, { length }]) => `${start} (${length})`).join(", "), 1_000)}`
  return {
    hidden,
    always: [...specs.filter((spec) => small.includes(spec)), { ...tools.get(Find.name)!.value.spec, description }]
  }
})

/** A search that has been rewound counts for nothing, since the model no longer has what came with its result. */
const loadedIn = (entries: ReadonlyArray<Entry>) => {
  const events = sinceAnchor(entries).filter((entry) => entry.kind === "event")
  const isRewound = rewoundIn(events)
  return events.flatMap(({ name, position, data }) => (name === LOADED && !isRewound(position) ? data : []))
}

/** Resident content of the kind `mcp.notes` is about the tools `mcp.notes.*`. */
const isAbout = (kind: string, name: unknown) => kind.includes(".") && String(name).startsWith(`${kind}.`)

/**
 * The tools of the next request. What a search has loaded stays until the next anchor, so the list, and with it the
 * provider's cache, changes only at a search. Where they would be too many, the earliest give way.
 */
export const shownTools = (agent: MountedAgent, entries: ReadonlyArray<Entry>): ReadonlyArray<ToolSpec> => {
  if (!hasTooMany(agent)) return agent.specs
  const { always, hidden } = split(agent)
  const names = loadedIn(entries)
  const latest = Arr.takeRight([...new Set(names.toReversed())].toReversed(), agent.limits.tools - always.length)
  return Object.freeze([...always, ...hidden.filter(({ name }) => latest.includes(name))])
}

/** A model may call a tool that it is not shown, by the name that it knows from earlier. */
export const ownName = (agent: MountedAgent, name: string) =>
  (hasTooMany(agent) && !agent.tools.has(name) && agent.specs.find((each) => wireName(each.name) === name)?.name) ||
  name

const find = Effect.fnUntraced(function* (query: string, held: MountedAgent["residents"]) {
  const { agent, tape } = yield* Attempt
  const { always, hidden } = split(agent)
  const words = query.split(/[\s,]+/)
  const named = hidden.filter(({ name }) => words.includes(name) || words.includes(wireName(name)))
  const spaced = (name: string) => name.replace(/(?<=[a-z])(?=[A-Z])|[._-]/g, " ")
  const found = (
    named.length > 0
      ? named
      : rankByWords(hidden, spaced(query), ({ name, description = "" }) => `${spaced(name)} ${description}`)
  ).slice(0, Math.min(MOST_FOUND, agent.limits.tools - always.length))
  if (found.length === 0) return "No tool matches. Try other words."
  const before = loadedIn(tape.entries)
  const isDue = (kind: string) =>
    found.some(({ name }) => isAbout(kind, name)) && !before.some((name) => isAbout(kind, name))
  const notes = yield* residentContents(new Map([...held].filter(([kind]) => isDue(kind))), [])
  yield* Effect.mapError(
    tape.append({ kind: "event", name: LOADED, data: found.map(({ name }) => name) }),
    (cause) => new AbortTurn({ message: cause.message, cause })
  )
  const loaded = `You can now call: ${found.map(({ name }) => wireName(name)).join(", ")}.`
  return [loaded, ...notes.map(({ content }) => textOf(content))].join("\n\n")
})

/** Resident content about hidden tools, such as an MCP server's instructions, waits for the search that loads one. */
export const withToolSearch = byIdentity((agent: MountedAgent): MountedAgent => {
  if (!hasTooMany(agent)) return agent
  const held = new Map<string, Owned<Resident>>()
  const search: Owned<MountedTool> = {
    owner: { plugin: "capstan", name: "find_tools", enter: leave },
    value: { ...mountTool(Find, ({ query }: Tool.Parameters<typeof Find>) => find(query, held)), isControl: true }
  }
  const residents = new Map<string, Owned<Resident>>()
  const searching = { ...agent, residents, tools: new Map([...agent.tools, [Find.name, search]]) }
  const { hidden } = split(searching)
  for (const [kind, each] of agent.residents)
    (hidden.some(({ name }) => isAbout(kind, name)) ? held : residents).set(kind, each)
  return searching
})
