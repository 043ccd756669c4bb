/** The CLI's runtime, made from the settings. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Approver } from "../../agent/tools/approval.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import type { Model } from "../../stage/Model.ts"
import { isAttended } from "../confirm.ts"
import { buildEnvironment } from "../config/environment.ts"
import { buildModel } from "../model/build.ts"
import { personalServices } from "../permissions/host.ts"
import { loadAgent, type Loading } from "../plugins/load.ts"
import type { Settings } from "../config/settings.ts"
import { type Access, chooseStore } from "../config/store.ts"
import { askAtTerminal } from "./showTurn.ts"

/** What a command brings of its own, in place of the settings' model and of questions on standard error. */
interface Own {
  readonly model: Context.Context<Model>
  readonly approver: Approver["Service"] | undefined
}

/** A plugin's own `Approver` is left to do the asking. */
const approverFor = ({ json }: Settings, set: PluginSet, own: Own | undefined) => {
  const asks = own ? own.approver : isAttended() && !json ? askAtTerminal : undefined
  return set.on(surfaces.service).some(({ name }) => name === Approver.key) ? undefined : asks
}

/** Opens the runtime for the scope. The store comes last, so that a wrong model or plugin path creates no file. */
export const openRuntime = Effect.fnUntraced(function* (
  settings: Settings,
  access: Access,
  loading?: Loading,
  own?: Own
) {
  const { agent, set } = yield* loadAgent(settings, loading, true)
  const model = own?.model ?? (yield* buildModel(settings, set))
  const environment = yield* buildEnvironment(settings, set)
  const { isDurable, layer } = yield* chooseStore(settings, access, set)
  const approver = approverFor(settings, set, own)
  // What a person has allowed at the terminal is not for a service's callers.
  const personal: Context.Context<never> = settings.isShared
    ? Context.empty()
    : yield* personalServices(settings, isDurable, approver !== undefined)
  const services = yield* Layer.build(
    Capstan.layer({ agents: [agent], plugins: set, prices: settings.prices }).pipe(
      Layer.provide([
        Layer.succeedContext(model),
        Layer.succeedContext(environment),
        layer,
        Layer.succeedContext(personal),
        approver ? Layer.succeed(Approver, approver) : Layer.empty
      ])
    )
  )
  return { services: Context.merge(personal, services), isDurable }
})
