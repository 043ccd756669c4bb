/** Opens the store with no model and no agent, for a command that takes no turn. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { NotFound } from "../../core/Errors.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import { buildServices } from "../../runtime/services.ts"
import { captured } from "../../stage/pluginScope.ts"
import { storeWith } from "../../tape/operations/sessions.ts"
import * as Tapes from "../../tape/Tapes.ts"
import type { TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { load, orNoPlugins } from "../plugins/load.ts"
import { jsonLine, oneLine } from "../render/text.ts"
import { type Flags, resolveSettings, type Settings } from "../config/settings.ts"
import { type Access, chooseStore, NoStore } from "../config/store.ts"
import { aside, divertConsole, print } from "../terminal.ts"

/** Plugins are needed even so: one may keep the tapes, encrypt them, or mount sidecars. */
export const inStore = Effect.fnUntraced(function* <A, E, R>(
  settings: Settings,
  set: PluginSet,
  access: Access,
  work: Effect.Effect<A, E, R | TapeStore>
) {
  const { layer } = yield* chooseStore(settings, access, set)
  const { exported } = yield* buildServices(set, [], Context.merge(yield* captured, yield* Layer.build(layer)))
  return yield* Effect.provideContext(work, exported)
}, Effect.scoped)

/** A broken plugin is no reason not to look, but nothing is written without it. Only `create` makes a store. */
export const onTapes = Effect.fnUntraced(function* <A, E, R>(
  flags: Flags,
  intent: "read" | "change" | "create",
  work: (settings: Settings, set: PluginSet) => Effect.Effect<A, E, R>
) {
  yield* divertConsole
  const settings = yield* resolveSettings(flags)
  const set = yield* intent === "read" ? orNoPlugins(load(settings)) : load(settings)
  return yield* inStore(settings, set, intent === "create" ? "create" : "existing", work(settings, set))
})

/** For a command that lists things: a store that is not there has none. */
export const orNone = <E, R>(listing: Effect.Effect<void, E, R>) =>
  Effect.catch(listing, (error) =>
    error instanceof NoStore ? aside(`${oneLine(error.message)}\n`) : Effect.fail(error)
  )

const SUGGESTIONS = 5

const notFound = Effect.fnUntraced(function* ({ namespace, session }: TapeId) {
  const latest = (yield* Tapes.list(namespace)).slice(0, SUGGESTIONS).map((each) => each.session)
  const advice = latest.length === 0 ? "It has none." : `The latest: ${latest.join(", ")}.`
  return yield* new NotFound({ message: `There is no session "${session}" in the workspace ${namespace}. ${advice}` })
})

/** `onTapes`, for one session that must exist. */
export const onSession = <A, E, R>(
  { session, flags }: OnSession,
  intent: "read" | "change",
  work: (tape: TapeId, settings: Settings) => Effect.Effect<A, E, R>
) =>
  onTapes(flags, intent, (settings) => {
    const tape = { namespace: settings.workspace, session }
    const found = Effect.catchTag(storeWith(tape), "NotFound", () => notFound(tape))
    return Effect.flatMap(found, () => work(tape, settings))
  })

/** What every command on one session is given. */
export interface OnSession {
  readonly session: string
  readonly flags: Flags
}

/** Prints what a command did: as data for `--json`, and else as a line. */
export const report = ({ json }: Settings, data: object, line: string) =>
  print(json ? jsonLine(data) : `${oneLine(line)}\n`)
