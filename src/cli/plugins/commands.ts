/** The commands that plugins add. */
import * as Command from "effect/cli/Command"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import { pick } from "../../plugin/acquire.ts"
import type { Contribution } from "../../plugin/Contribution.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { buildServices } from "../../runtime/services.ts"
import { captured } from "../../stage/pluginScope.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { later, type PluginCommand } from "../commands/capstan.ts"
import { buildEnvironment } from "../config/environment.ts"
import { oneLine } from "../render/text.ts"
import { type Flags, resolveSettings, type Settings } from "../config/settings.ts"
import { chooseStore } from "../config/store.ts"
import { load, orNoPlugins } from "./load.ts"

/** Stands for a command in the help, so that its code need not be imported. */
const listing = ({ name, plugin }: Contribution): PluginCommand =>
  Command.withDescription(Command.make(oneLine(name)), `A command of the plugin "${oneLine(plugin)}".`)

/** Opening the store would create it, so that is done only if a plugin asks for it. */
const servicesOf = Effect.fnUntraced(function* (settings: Settings, set: PluginSet, plugin: string) {
  const needsStore = [...set["~from"].found.values()].some((each) => each.plugin.requiredKeys.includes(TapeStore.key))
  const store = needsStore ? yield* Layer.build((yield* chooseStore(settings, "create", set)).layer) : Context.empty()
  const host = Context.mergeAll(yield* captured, yield* buildEnvironment(settings, set), store)
  const { built, exported } = yield* buildServices(set, [plugin], host)
  return Context.merge(exported, built.get(plugin)!.own)
})

/** Every plugin's commands. Only the one that is named is real, and its services are built when its handler runs. */
export const pluginCommands = Effect.fnUntraced(function* (name: string | undefined, flags: Flags) {
  if (name === undefined) {
    const set = yield* orNoPlugins(Effect.flatMap(resolveSettings(flags), load))
    return set.on(surfaces.cliCommand).map(listing)
  }
  const settings = yield* resolveSettings(flags)
  if (later.some((own) => own.name === name)) {
    // Unless a plugin takes its place, Capstan's own command loads the plugins, and gives their warnings then.
    const quiet = yield* Effect.provideService(load(settings), References.MinimumLogLevel, "None")
    const commands = quiet.on(surfaces.cliCommand)
    if (!commands.some((each) => each.name === name)) return commands.map(listing)
  }
  const set = yield* load(settings)
  const named = set.on(surfaces.cliCommand).find((each) => each.name === name)
  if (named === undefined) return set.on(surfaces.cliCommand).map(listing)
  // The builder lets a command need only its plugin's services, which it gets here.
  const command = (yield* pick(set, surfaces.cliCommand, name)) as PluginCommand
  return [Command.provide(command, Layer.effectContext(servicesOf(settings, set, named.plugin)))]
})
