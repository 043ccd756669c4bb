/** The plugin `agents`: the children that the command's agent may start. */
import * as Effect from "effect/Effect"
import * as Agent from "../../agent/Agent.ts"
import { START } from "../../agent/tools/children.ts"
import { fs, mcp, schedule, skills, todo } from "../../builtin/index.ts"
import { wireName } from "../../core/text/wireName.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import { BUILT_IN, merge, type PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { activationOf, gather } from "../../runtime/activation.ts"
import type { Settings } from "../config/settings.ts"
import { type Definition, findDefinitions, skip } from "./definitions.ts"
import { AS_CHILD, basePrompt, EXPLORING, promptOf } from "./prompt.ts"
import { READING, rightsOf } from "./rights.ts"

export const AGENTS = "agents"

export interface Child {
  readonly name: string
  readonly description: string
  readonly prompt: string
  readonly rights?: ReadonlyArray<string> | undefined
  /** The file that defines it, and what in that file is not honoured. */
  readonly file?: string
  readonly notes?: ReadonlyArray<string>
}

type Parent = Pick<Agent.Options, "name" | "limits"> & { readonly plugins: ReadonlyArray<string> }

const stock = (settings: Settings, tools: ReadonlyArray<string>): Array<Child> => [
  {
    name: "general",
    description: "Has your tools. For a self-contained task of many steps.",
    prompt: basePrompt(settings)
  },
  ...(tools.includes("fs.read")
    ? [
        {
          name: "explore",
          description: "Only reads and searches files. For a broad search, to keep your own context small.",
          prompt: EXPLORING,
          rights: READING.filter((name) => tools.includes(name))
        }
      ]
    : [])
]

const fromFile = (definition: Definition, tools: ReadonlyArray<string>): Child => {
  const { name, description, instructions, file, text } = definition
  const { rights, missing } = rightsOf(definition, tools)
  const ignored = Object.entries({ model: "inherit", permissionMode: "plan", hooks: "", skills: "", mcpServers: "" })
    .filter(([key, honoured]) => ![honoured, ""].includes(text(key.toLowerCase()).toLowerCase()))
    .map(([key]) => key)
  const notes = [
    ...(missing.length > 0 ? [`It has no tool for ${missing.slice(0, 20).join(", ")}.`] : []),
    ...(ignored.length > 0 ? [`It has its parent's settings, in place of its own ${ignored.join(", ")}.`] : [])
  ]
  return { name, description, prompt: instructions, rights, file, notes }
}

/** A child has its parent's plugins, so their hooks hold for it too. Its rights alone take tools away. */
const pluginsOf = ({ rights }: Child, parent: Parent, set: PluginSet) => {
  // Rights do not hide a control tool or a catalogue, nor keep a server from starting. Nobody would get a child's timers.
  const unused = [mcp, skills, todo].filter(({ name }) => rights?.every((right) => !right.startsWith(`${name}.`)))
  const dropped = [schedule, ...unused].map(({ name }) => name).filter((name) => set.originOf(name) === BUILT_IN)
  return parent.plugins.filter((name) => !dropped.includes(name))
}

/** The set, with the plugins that its children bring, and theirs. The runtime reports whatever is wrong with them. */
const withDescendants = (set: PluginSet, parent: Parent) =>
  Effect.match(Effect.scoped(gather([Agent.make(parent)], [set], [], {})), {
    onSuccess: (gathered) => gathered.set,
    onFailure: () => set
  })

/** The set with the plugin in it. Whatever name a user's plugin has taken stays that plugin's. */
export const withChildren = Effect.fnUntraced(function* (
  settings: Settings,
  set: PluginSet,
  parent: Parent,
  willRun: boolean
) {
  const { contributions } = activationOf(set, parent)
  const hasChildren = contributions.some(({ surface }) => surface === surfaces.agent.name)
  const whole = willRun && hasChildren ? yield* withDescendants(set, parent) : set
  const named = contributions.filter(
    ({ surface, plugin }) => surface.endsWith(surfaces.tool.name) && plugin !== schedule.name
  )
  const isTaken =
    whole.names.includes(AGENTS) ||
    contributions.some(
      ({ name, options: { tool } }) => wireName(typeof tool === "string" ? tool : name) === wireName(START)
    )
  if (isTaken || settings.plugins.withoutBuiltins.includes(AGENTS)) return { set, children: [] }

  const hasServers = mcp.name in settings.plugins.config || set.on(surfaces.mcpServer).length > 0
  const inSessions = [skills, ...(hasServers ? [mcp] : [])].filter(({ name }) => parent.plugins.includes(name))
  const tools = [...named.map(({ name }) => name), ...inSessions.map(({ name }) => `${name}.*`)]
  const taken = [parent.name, ...whole.on(surfaces.agent).map(({ name }) => name)]
  // Another plugin's `fs.read` may do anything.
  const own = stock(settings, set.originOf(fs.name) === BUILT_IN ? tools : [])
  const found = new Map(own.filter(({ name }) => !taken.includes(name)).map((child) => [child.name, child]))
  for (const each of yield* findDefinitions(settings)) {
    if (taken.includes(each.name)) yield* skip(each.file, `another agent is named "${each.name}"`)
    else found.set(each.name, fromFile(each, tools))
  }

  let plugin = Plugin.make(AGENTS)
  for (const child of found.values()) {
    const { name, description, prompt, rights } = child
    const system = promptOf(settings, prompt, AS_CHILD)
    const agent = Agent.make({
      name,
      description,
      system,
      rights,
      limits: parent.limits,
      plugins: pluginsOf(child, parent, set)
    })
    plugin = plugin.contribute(surfaces.agent.name, name, agent)
  }
  return { set: yield* merge([set, { plugin, origin: BUILT_IN }]), children: [...found.values()] }
})
