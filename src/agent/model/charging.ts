/** The runtime's middleware of `ModelCall`, which sees that every call is paid for. */
import type * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { TurnError } from "../../core/Errors.ts"
import type { ModelReply, ModelRequest } from "../../core/ModelRequest.ts"
import type { Link } from "../../stage/middleware.ts"
import { Model } from "../../stage/Model.ts"
import { ModelCall, OnSend } from "../../stage/ModelCall.ts"
import { leave } from "../../stage/pluginScope.ts"
import type { ModelEvent } from "../../stage/retry.ts"
import type { EntryOf } from "../../tape/Entry.ts"
import { Attempt, CalledByLoop } from "../Attempt.ts"
import { chargeFor, estimatedCharge } from "../budget/Budget.ts"
import { checkPrices } from "../budget/Meter.ts"
import type { Allowance, CheckSpending } from "../budget/spending.ts"

type ModelLink = Link<ModelRequest, Stream.Stream<ModelEvent, TurnError>>

/** A call that a plugin makes when the turn's tape is not open has only the turn's result and the spending limit to count in. */
const record = ({ tape }: Attempt, charged: Omit<EntryOf<"charged">, "kind" | "position" | "at">) =>
  tape.isOpen ? tape.appendLazily({ kind: "charged", ...charged }) : Effect.void

/** The outermost middleware of `ModelCall`. A plugin's own call is held to the budget, and is recorded apart from the steps. */
export const chargingPlugins: ModelLink = {
  run(request, next, _stop, services) {
    if (Context.get(services, CalledByLoop) === ModelCall)
      return Stream.provideService(next(request), CalledByLoop, undefined)
    const [attempt, model] = [Context.get(services, Attempt), Context.getUnsafe(leave(services), Model)]
    const { meter } = attempt
    return Stream.unwrap(Effect.map(meter.checkCall(model), () => next(request))).pipe(
      Stream.tap((event) =>
        event.kind === "reply"
          ? record(attempt, {
              for: "plugin",
              model: event.message.model ?? model.id,
              ...meter.charge(model, request, event)
            })
          : Effect.void
      ),
      Stream.provideService(OnSend, constVoid)
    )
  }
}

/** Inside every plugin's middleware, where each request goes to the provider. */
export const chargingCalls = (checkSpending: CheckSpending | undefined): ModelLink => ({
  run(request, next, _stop, services) {
    const [attempt, model] = [Context.get(services, Attempt), Context.getUnsafe(leave(services), Model)]
    const { agent, meter, turn } = attempt
    /** What the provider has streamed for the request that it is working on, if it is. */
    let said: string | undefined = ""
    const watch = (events: Arr.NonEmptyReadonlyArray<ModelEvent>) => {
      for (const event of events) said = "delta" in event ? (said ?? "") + event.delta : undefined
      return events
    }
    const cancelled = Effect.fnUntraced(function* (allowance: Allowance | undefined) {
      const entry = {
        for: "cancelled",
        model: model.id,
        ...(yield* estimatedCharge(model, request, { role: "user", content: said! }, agent.prices))
      } as const
      meter.recall({ kind: "charged", position: 0, at: 0, ...entry })
      yield* Effect.ignore(record(attempt, entry))
      if (allowance !== undefined) yield* allowance.add(entry)
    })
    const charged = (allowance?: Allowance) =>
      Stream.transformPull(next(request), (pull, scope) =>
        Effect.as(
          Scope.addFinalizerExit(scope, () => (said === undefined ? Effect.void : cancelled(allowance))),
          Effect.onError(Effect.map(pull, watch), (cause) =>
            Effect.sync(() => Cause.hasInterruptsOnly(cause) || (said = undefined))
          )
        )
      )
    if (checkSpending === undefined) return charged()

    /** An unknown cost is not zero, so a reply that reports no usage counts by estimate. */
    const count = Effect.fnUntraced(function* (allowance: Allowance, reply: ModelReply) {
      const charge = chargeFor(request, reply, agent.prices.get(reply.message.model ?? model.id))
      const { cost } =
        charge.cost === undefined ? yield* estimatedCharge(model, request, reply.message, agent.prices) : charge
      yield* allowance.add({ ...charge, cost })
    })

    return Effect.gen(function* () {
      const allowance = yield* checkSpending(turn.namespace)
      if (allowance?.hasMoney) yield* checkPrices(model, agent.prices, "The namespace has a spending limit of money")
      return Stream.tap(charged(allowance), (event) =>
        event.kind === "reply" && allowance ? count(allowance, event) : Effect.void
      )
    }).pipe(Stream.unwrap)
  }
})
