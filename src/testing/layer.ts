/** A whole runtime for a test: no network, no disk and no real clock. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as Agent from "../agent/Agent.ts"
import type { Approval } from "../agent/tools/answers.ts"
import { Approver } from "../agent/tools/approval.ts"
import type { ConfigurationError, PluginError } from "../core/Errors.ts"
import type { Pending } from "../core/StreamEvent.ts"
import type { AnyPlugin } from "../plugin/Contribution.ts"
import type * as Capstan from "../runtime/Capstan.ts"
import { open, type Provided, type Required } from "../runtime/open.ts"
import type { Model } from "../stage/Model.ts"
import { makeRecorder, type Recorded, type SeenRequest } from "./Recorded.ts"
import type { Reply } from "./Reply.ts"
import { seeded } from "./explore/seeded.ts"
import { makeVirtualTime } from "./simulation/virtualTime.ts"

type Responder = (request: SeenRequest) => Reply

/** The options of `Capstan.layer`, and what the world outside does. */
export interface LayerOptions<Agents, Plugins, R, Shared = Plugins> extends Capstan.Options<
  Agents,
  Plugins,
  R,
  Shared
> {
  /**
   * The model's replies: one for each request, in order, or a function that answers them all. Every agent gets this
   * model.
   */
  readonly script: ReadonlyArray<Reply | Responder> | Responder
  /**
   * The answers to approvals, as a list in order or as a function. If this is left out, a turn that asks ends as
   * `waiting`.
   */
  readonly approvals?: ReadonlyArray<boolean | Approval> | ((request: Pending) => boolean | Approval) | undefined
  /** The same seed gives the same ids and `Random`, and so the same tape. */
  readonly seed?: number | string | undefined
}

/** Hands out a list's items. `complaints` gains a line when it is asked for too many, or at the end, too few. */
const makeDealer = <A>(items: ReadonlyArray<A>, what: string, complaints: Array<string>) => {
  let dealt = 0
  return {
    next: (): A => {
      if (dealt < items.length) return items[dealt++]!
      const message = `The test's ${what} ran out: it has ${items.length}, and another was asked for.`
      complaints.push(message)
      throw new Error(message)
    },
    unused: () => (dealt < items.length ? [`The test used only ${dealt} of the ${items.length} in its ${what}.`] : [])
  }
}

const make = Effect.fnUntraced(function* (options: LayerOptions<Agent.Any, AnyPlugin, unknown>) {
  const { script, approvals, seed = 0, ...runtime } = options
  const complaints: Array<string> = []
  const replies = makeDealer(typeof script === "function" ? [] : script, "script", complaints)
  const answers = makeDealer(typeof approvals === "object" ? approvals : [], "list of approvals", complaints)
  const recorder = makeRecorder((request) => {
    const reply = typeof script === "function" ? script : replies.next()
    return typeof reply === "function" ? reply(request) : reply
  })

  // A test that has failed already has a better story to tell.
  yield* Effect.addFinalizer((exit) => {
    const all = [...recorder.recorded.refusals, ...complaints, ...replies.unused(), ...answers.unused()]
    return Exit.isSuccess(exit) && all.length > 0 ? Effect.die(new Error(all.join("\n"))) : Effect.void
  })

  const approver = typeof approvals === "object" ? answers.next : approvals
  const services = Context.mergeAll(
    (yield* makeVirtualTime()).services,
    yield* seeded(seed),
    recorder.services,
    approver === undefined ? Context.empty() : Context.make(Approver, approver)
  )
  const overrides = { model: recorder.model, plugins: [recorder.plugin] }
  return Context.merge(services, yield* Effect.provideContext(open(runtime, { overrides }), services))
})

/**
 * Builds a runtime for tests: `Capstan.layer` with a scripted model, the memory store, seeded ids and a clock that runs
 * by itself. The Layer fails as it closes if the script or the approvals ran out or were left over, or if a strict
 * provider would have refused a request.
 *
 * @example
 * const script = [Test.call(Refund, { id: 7, amount: 20 }), "Refunded."]
 * const answer = yield* Effect.provide(support.run("Refund order 7"), Test.layer({ agents: [support], script }))
 */
export const layer = <
  Agents extends Agent.Any = never,
  Plugins extends AnyPlugin = never,
  R = never,
  Shared extends AnyPlugin = never
>(
  options: LayerOptions<Agents, Plugins, R, Shared>
): Layer.Layer<
  Provided<Agents | Plugins | Shared> | Recorded,
  PluginError | ConfigurationError,
  Exclude<Required<Agents, Plugins | Shared, R>, Model>
> =>
  // As in `Capstan.layer`, the plugins' types say what is exported.
  Layer.effectContext(make(options) as Effect.Effect<Context.Context<unknown>, PluginError | ConfigurationError>)
