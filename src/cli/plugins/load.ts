/** The plugins that the CLI loads, and the agent that activates some of them. */
import * as Effect from "effect/Effect"
import { existsSync } from "node:fs"
import { join, sep } from "node:path"
import * as Agent from "../../agent/Agent.ts"
import {
  all,
  askUser,
  defaultPlugins,
  mcp,
  permissions,
  schedule,
  shell,
  skills,
  spill,
  tapes,
  todo,
  workspace
} from "../../builtin/index.ts"
import { fs, fsAsking } from "../../builtin/fs/plugin.ts"
import { scheduleWith } from "../../builtin/schedule/plugin.ts"
import { undo, undoWith } from "../../builtin/undo/plugin.ts"
import { PluginError } from "../../core/Errors.ts"
import { didYouMean } from "../../core/text/nearest.ts"
import { idOf } from "../../plugin/Contribution.ts"
import { refuse } from "../../plugin/faults.ts"
import { loadPlugins, nameAt } from "../../plugin/load/loadPlugins.ts"
import type { Sources } from "../../plugin/load/sources.ts"
import { BUILT_IN, merge, type PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Providers from "../../provider/named.ts"
import { activationOf } from "../../runtime/activation.ts"
import { AGENTS, withChildren } from "../agent/children.ts"
import { basePrompt, promptOf } from "../agent/prompt.ts"
import { slashNames, stockNames } from "../commands/names.ts"
import { NO_SANDBOX } from "../config/environment.ts"
import { IsService } from "./impatience.ts"
import { ownPlugin } from "./ownPlugin.ts"
import type { Settings } from "../config/settings.ts"
import type { Access } from "../config/store.ts"
import { withConsoleDiverted } from "../terminal.ts"
import { CAVEATS, NO_GATEWAY } from "../turn/timersNotice.ts"
import { configOf } from "./hostConfig.ts"

export const builtins = [...all, ownPlugin]

const activeByDefault = [
  ...defaultPlugins,
  askUser,
  mcp,
  schedule,
  shell,
  skills,
  spill,
  tapes,
  todo,
  workspace,
  ownPlugin
]

/** The project that this copy of Capstan is installed in. The outermost `node_modules` is the project's own. */
const [beforeModules = "", ...afterModules] = import.meta.dirname.split(`${sep}node_modules${sep}`)
const ownProject = afterModules.length > 0 ? [beforeModules] : []

/** A mode that nothing enforces must not pass for one that is in force. */
const unenforced = ({ permission = "allow-all" }: Settings, set: PluginSet) => {
  if (permission === "allow-all" || set.on(surfaces.guard).some(({ plugin }) => plugin === permissions.name)) return []
  const message = `The permission mode "${permission}" needs the built-in "permissions", which config.toml switches off in "without-builtins" or "disabled". Remove one or the other.`
  return [{ plugins: [permissions.name], message }]
}

const shadowing = (set: PluginSet, surface: string, stock: ReadonlyArray<string>) =>
  set
    .on(surface)
    .filter(({ name }) => stock.includes(name.toLowerCase()))
    .map((each) => ({
      plugins: [each.plugin],
      message: `Plugin "${each.plugin}" (${set.originOf(each.plugin)}) has the ${surface} "${each.name}", and so has Capstan itself. To keep Capstan's: disabled = ${JSON.stringify([idOf(each)])}`
    }))

/** A line that is added at the end of the file would fall into its last table. */
const sayingWhere = (home: string) => (error: PluginError) => {
  if (!error.message.includes(": disabled = [")) return error
  const where = `"disabled" is one list, in ${join(home, "config.toml")}, above any [table].`
  return new PluginError({ plugins: error.plugins, message: `${error.message}\n- ${where}` })
}

/** Where the command looks for plugins. */
export const sourcesOf = ({ home, plugins, trust, workspace }: Settings): Sources => ({
  paths: plugins.paths,
  installed: [...ownProject, home],
  userDirs: [join(home, "plugins")],
  workspaceDirs: [join(workspace, ".capstan", "plugins")],
  trust
})

/** Single files are evaluated, and manifests are only read. */
export const load = Effect.fnUntraced(
  function* (settings: Settings, access: Access = "create") {
    const caveats = (yield* IsService) ? CAVEATS : { ...CAVEATS, http: NO_GATEWAY }
    const forCommand = new Map<unknown, (typeof builtins)[number]>([
      [fs, fsAsking],
      [schedule, scheduleWith(caveats)],
      [undo, undoWith({ keyFile: join(settings.home, "undo.key") })]
    ])
    const set = yield* loadPlugins({
      ...settings.plugins,
      ...sourcesOf(settings),
      // That plugin is made later, from the others.
      withoutBuiltins: settings.plugins.withoutBuiltins.filter((name) => name !== AGENTS),
      config: yield* configOf(settings, access),
      builtins: builtins.map((each) => forCommand.get(each) ?? each)
    })
    yield* refuse([
      ...shadowing(set, surfaces.cliCommand.name, stockNames),
      ...shadowing(set, surfaces.slashCommand.name, slashNames),
      ...shadowing(set, surfaces.provider.name, Providers.names),
      ...shadowing(set, surfaces.sandboxProvider.name, [NO_SANDBOX])
    ])
    return set
  },
  (loading, { home }, _access?) => withConsoleDiverted(Effect.mapError(loading, sayingWhere(home)))
)

/** For a command that can do without plugins. */
export const orNoPlugins = <E extends { readonly message: string }, R>(loading: Effect.Effect<PluginSet, E, R>) =>
  Effect.catch(loading, ({ message }) =>
    Effect.andThen(Effect.logWarning(`No plugin is loaded. ${message}`), merge([]))
  )

const notLoaded = (set: PluginSet, name: string) => {
  const advice = name !== "" && existsSync(name) ? ` For the path, write ./${name}` : didYouMean(name, set.names)
  return { plugins: [name], message: `No plugin named "${name}" is loaded, so it cannot be activated.${advice}` }
}

/** Gives the plugins, which a command may have loaded already. */
export type Loading = Effect.Effect<PluginSet, PluginError>

/** The set, the agent, and the contributions that are in force for it. Unless it `willRun`, no package is imported. */
export const loadAgent = Effect.fnUntraced(function* (
  settings: Settings,
  loading: Loading = load(settings),
  willRun = false
) {
  const { activate, paths } = settings.plugins
  const loaded = yield* loading
  yield* refuse(unenforced(settings, loaded))
  yield* refuse(activate.filter((name) => !loaded.names.includes(name)).map((name) => notLoaded(loaded, name)))
  const shared = [
    ...activeByDefault.map(({ name }) => name).filter((name) => loaded.originOf(name) === BUILT_IN),
    ...(yield* Effect.forEach(paths, (path) => nameAt(loaded, path))),
    ...activate
  ]
  const {
    "context-tokens": _,
    "guard-timeout": guardTimeout,
    "attachment-turns": attachmentTurns,
    ...counts
  } = settings.limits
  const { budget, contextTokens } = settings
  const limits = {
    ...counts,
    ...(contextTokens && { contextTokens }),
    ...(guardTimeout && { guardTimeout }),
    ...(attachmentTurns && { attachmentTurns })
  }
  const parent = { name: "capstan", plugins: shared, limits }
  const { set, children } = yield* withChildren(settings, loaded, parent, willRun)
  const plugins = set === loaded ? shared : [...shared, AGENTS]
  const agent = Agent.make({ ...parent, system: promptOf(settings, basePrompt(settings)), plugins, budget })
  const { contributions, faults } = activationOf(set, agent)
  yield* Effect.mapError(refuse(faults), sayingWhere(settings.home))
  return { set, agent, activated: new Set(plugins), inForce: contributions, children }
})
