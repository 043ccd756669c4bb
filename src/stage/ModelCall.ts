import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Answer, answer } from "../core/Answer.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import { noUsage } from "../core/Usage.ts"
import { wireName } from "../core/text/wireName.ts"
import { type Hook, isAnswer, type MayAnswer } from "./Hook.ts"
import { type Link, streamWith } from "./middleware.ts"
import { Model } from "./Model.ts"
import { callOrSkip } from "./Owner.ts"
import type { Services } from "./pluginScope.ts"
import { callWithRetries, type ModelEvent, Retries } from "./retry.ts"
import * as Stage from "./Stage.ts"

/** Told of each request that has come through all the middleware, so that the loop can record how it was changed. */
export const OnSend = Context.Reference<(request: ModelRequest) => void>("effect-capstan/OnSend", {
  defaultValue: () => () => {}
})

/** A model calls tools by their wire names. Hooks and the tape see their own. */
const withOwnNames = (reply: ModelReply, { tools }: ModelRequest): ModelReply => {
  const ownName = (wire: string) =>
    (tools.find(({ name }) => name === wire) ?? tools.find(({ name }) => wireName(name) === wire))?.name ?? wire
  const content = reply.message.content.map((part) =>
    part.type === "tool_call" ? { ...part, name: ownName(part.name) } : part
  )
  return { ...reply, message: { ...reply.message, content } }
}

/** What the centre of the stage must do, whether it is the default or a replacement. */
export const sending =
  <E, R>(send: (request: ModelRequest, services: Services) => Stream.Stream<ModelEvent, E, R>) =>
  (request: ModelRequest): Stream.Stream<ModelEvent, E, R> =>
    streamWith((services) => {
      Context.get(services, OnSend)(request)
      return Stream.map(send(request, services), (event) =>
        event.kind === "reply" ? withOwnNames(event, request) : event
      )
    })

/**
 * The stage that makes one call to the `Model` in context, with its retries and fallbacks. The tape records the last
 * `reply`, and not the deltas.
 */
export class ModelCall extends Stage.makeStream<ModelCall, ModelRequest, ModelEvent>()(
  "ModelCall",
  sending((request, services) => {
    const { policy, onRetry } = Context.get(services, Retries)
    return callWithRetries(Context.getUnsafe(services, Model), request, policy, onRetry)
  })
) {
  /** For a `beforeLlmCall` hook: answer with this text, and skip the provider. */
  static finish(text: string): Finish {
    return { action: "finish", text }
  }
}

/** A `beforeLlmCall` hook's decision to answer in the model's place. */
export interface Finish {
  readonly action: "finish"
  readonly text: string
}

/** How a model call ended, as an `afterLlmCall` hook sees it: with a reply, or with the error as it was raised. */
export interface ModelOutcome {
  readonly reply?: ModelReply | undefined
  readonly error?: unknown
  readonly durationMs: number
}

type Events = Stream.Stream<ModelEvent, unknown>

const scripted = (text: string): Events =>
  Stream.make(
    { kind: "text", delta: text, attempt: 1 },
    { kind: "reply", message: { role: "assistant", content: [{ type: "text", text }] }, finish: "stop", usage: noUsage }
  )

const isFinish = (value: unknown): value is Finish =>
  Predicate.isObject(value) && value.action === "finish" && Predicate.isString(value.text)

const isRequest = (value: unknown) =>
  Predicate.isObject(value) &&
  Predicate.isString(value.system) &&
  Array.isArray(value.messages) &&
  Array.isArray(value.tools)

export const beforeLlmCall: Hook<MayAnswer<ModelRequest, ModelRequest | Finish>> = {
  stage: ModelCall,
  link: (handler, owner): Link<ModelRequest, Events> => ({
    owner,
    run: (request, next, stop) =>
      callOrSkip("beforeLlmCall hook", owner, () =>
        Effect.filterOrFail(
          answer(() => handler(request)),
          (given) => !isAnswer(given) || isFinish(given) || isRequest(given),
          () => new TypeError("It must answer with a whole request, ModelCall.finish(text), or nothing.")
        )
      ).pipe(
        Effect.map((given) =>
          isFinish(given) ? stop(request, scripted(given.text)) : next(isAnswer(given) ? given : request)
        ),
        Stream.unwrap
      )
  })
}

/** Tells `report` how the events end, once, unless that is by an interruption. */
const watch = Effect.fnUntraced(function* (
  pull: Pull.Pull<Arr.NonEmptyReadonlyArray<ModelEvent>, unknown>,
  scope: Scope.Scope,
  report: (outcome: ModelOutcome) => Effect.Effect<unknown>
) {
  const clock = yield* Clock.Clock
  const started = clock.currentTimeMillisUnsafe()
  let reply: ModelReply | undefined
  let hasFired = false
  const fire = (outcome: Omit<ModelOutcome, "durationMs">) => {
    hasFired = true
    return report({ ...outcome, durationMs: clock.currentTimeMillisUnsafe() - started })
  }
  // Middleware outside may stop reading at the reply.
  yield* Scope.addFinalizerExit(scope, () => (reply === undefined || hasFired ? Effect.void : fire({ reply })))
  return Effect.matchCauseEffect(pull, {
    onSuccess: (events) => {
      reply = events.findLast((event) => event.kind === "reply") ?? reply
      return Effect.succeed(events)
    },
    onFailure: (cause) => {
      if (hasFired || Cause.hasInterruptsOnly(cause)) return Effect.failCause(cause)
      const outcome = Pull.isDoneCause(cause) ? { reply } : { error: Cause.squash(cause) }
      return Effect.andThen(fire(outcome), Effect.failCause(cause))
    }
  })
})

export const afterLlmCall: Hook<(request: ModelRequest, outcome: ModelOutcome) => Answer<unknown>> = {
  stage: ModelCall,
  link: (handler, owner): Link<ModelRequest, Events> => ({
    owner,
    isAfter: true,
    run: (request, next) =>
      Stream.fromChannel(
        Channel.fromTransform((upstream, scope) =>
          OnSend.use((onSend) => {
            // Hooks inside this one may yet change the request.
            let sent = request
            const note = (final: ModelRequest) => onSend((sent = final))
            const report = (outcome: ModelOutcome) =>
              callOrSkip("afterLlmCall hook", owner, () => handler(sent, outcome))
            const opening = Channel.toTransform(Stream.toChannel(next(request)))(upstream, scope)
            return Effect.matchCauseEffect(Effect.provideService(opening, OnSend, note), {
              onSuccess: (pull) => watch(Effect.provideService(pull, OnSend, note), scope, report),
              onFailure: (cause) => watch(Effect.failCause(cause), scope, report)
            })
          })
        )
      )
  })
}
