/** What `capstan inspect` does: a gateway on loopback, with no other channel, that starts no work of its own accord. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { Router } from "../../channel/Router.ts"
import { Wiring, wiringOf } from "../../plugin/Wiring.ts"
import * as Demo from "../../provider/Demo.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { buildServices } from "../../runtime/services.ts"
import { captured } from "../../stage/pluginScope.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { sandboxRouting } from "../config/environment.ts"
import { load, loadAgent, orNoPlugins } from "../plugins/load.ts"
import { oneLine } from "../render/text.ts"
import { refuseEmpty } from "../config/setting.ts"
import { resolveSettings, type Settings } from "../config/settings.ts"
import { type Access, chooseStore } from "../config/store.ts"
import { divertConsole, print, tell } from "../terminal.ts"
import { openRuntime } from "../turn/openRuntime.ts"
import { type GatewayFlags, linkTo, resolveOptions } from "./options.ts"
import { serve } from "./serve.ts"

interface InspectFlags extends GatewayFlags {
  readonly namespace?: string | undefined
  readonly readOnly?: boolean | undefined
}

/** The store behind a runtime that has no plugin, and whose model is never called: the server refuses every message. */
const openToRead = Effect.fnUntraced(function* (settings: Settings, access: Access, readOnly: string) {
  const set = yield* orNoPlugins(load(settings, "existing"))
  const { layer } = yield* chooseStore(settings, access, set)
  const { exported } = yield* buildServices(set, [], Context.merge(yield* captured, yield* Layer.build(layer)))
  const store = Layer.succeed(TapeStore, Context.get(exported, TapeStore))
  const services = yield* Layer.build(Layer.provide(Capstan.layer(), [Demo.layer(), store]))
  const agents = yield* Effect.match(loadAgent(settings, Effect.succeed(set)), {
    onSuccess: ({ agent, inForce }) => [{ agent, contributions: inForce }],
    onFailure: () => []
  })
  return { services: Context.add(services, Wiring, () => wiringOf(set, agents)), readOnly }
})

/** Whatever keeps the agent from starting is why nothing can be sent. What it had opened by then is closed. */
const openToSend = Effect.fnUntraced(function* (settings: Settings, access: Access) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  return yield* Effect.matchEffect(Scope.provide(openRuntime(settings, access), scope), {
    onSuccess: ({ services }) => Effect.succeed({ services, readOnly: undefined }),
    onFailure: ({ message }) => Effect.andThen(Scope.close(scope, Exit.void), openToRead(settings, access, message))
  })
})

const otherNamespaceNotice = (namespace: string) =>
  `These sessions are in the namespace "${namespace}", and the command's agent works only on its workspace's.`

/** A program keeps its sessions under this, unless it names another. */
const DEFAULT_NAMESPACE = "default"

const namespaceIn = Effect.fnUntraced(function* ({ store, workspace }: Settings) {
  if (store === undefined || (yield* Tapes.list(workspace)).length > 0) return workspace
  return (yield* Tapes.list(DEFAULT_NAMESPACE)).length > 0 ? DEFAULT_NAMESPACE : workspace
})

export const inspect = Effect.fnUntraced(function* (flags: InspectFlags) {
  yield* divertConsole
  yield* refuseEmpty("namespace", flags.namespace)
  const settings = { ...(yield* resolveSettings(flags)), json: true }
  const options = yield* resolveOptions({ ...flags, host: "127.0.0.1", port: flags.port ?? "0" }, settings)
  // A store that is named and is not there has been misspelt.
  const access = settings.store === undefined ? "create" : "existing"
  const opened = yield* flags.readOnly
    ? openToRead(settings, access, "The inspector was started with --read-only.")
    : openToSend(settings, access)
  const { services } = opened
  const namespace = flags.namespace ?? (yield* Effect.provideContext(namespaceIn(settings), services))
  const readOnly = namespace === settings.workspace ? opened.readOnly : otherNamespaceNotice(namespace)

  const routing = Router.layer({ namespace, enabled: [], recover: false, ...sandboxRouting(settings) })
  const router = yield* Effect.provideContext(Layer.build(routing), services)
  const address = yield* Effect.provideContext(serve(options, namespace, readOnly), Context.merge(services, router))
  if (readOnly !== undefined) yield* tell(`Sending is off. ${oneLine(readOnly)}\n`)
  yield* tell(`Open this link${options.isTokenNew ? "" : ", and give it CAPSTAN_TOKEN"}. Ctrl-C stops the inspector.\n`)
  yield* print(`${linkTo(address, options)}\n`)
  return yield* Effect.never
}, Effect.scoped)
