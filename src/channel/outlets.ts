/** What goes out to channels: replies, failures, and a turn's events as it runs. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { answer } from "../core/Answer.ts"
import * as Envelope from "../core/Envelope.ts"
import { describe, type ErrorJson, StageError, type TurnError } from "../core/Errors.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { Delivery, Inbound, Outlets, Viewer } from "../session/Sessions.ts"
import { type Emit, emitting } from "../stage/emitting.ts"
import type { Supervised } from "./supervise.ts"

/** How long a reply waits for a channel that is being restarted. */
export const RESTART_WAIT = "2 minutes"

/** How long a channel may take to send a reply, or keep a turn waiting. */
const PATIENCE = "10 minutes"

/** The cause of a failure to send while a channel is down. Its kind has the reply tried again. */
export const NOT_NOW: ErrorJson = { kind: "temporary", message: "The channel may be back later." }

/** A reply goes to the address on the message that caused it, unless it has one of its own. */
export const addressed = (outbound: Envelope.Envelope, inbound: Inbound | undefined) => {
  const own = Envelope.normalize(outbound)
  const { channel, chatId } = inbound?.envelope ?? {}
  return (own.channel ?? channel) === channel ? { ...own, channel, chatId: own.chatId ?? chatId } : own
}

export const makeOutlets = (channels: ReadonlyMap<unknown, Supervised>): Outlets => {
  const send = Effect.fnUntraced(function* (
    outbound: Envelope.Envelope,
    delivery: Delivery
  ): Effect.fn.Return<boolean, TurnError> {
    const envelope = addressed(outbound, delivery.inbound)
    const supervised = channels.get(envelope.channel)
    if (supervised === undefined) return false
    const cannot = (why: string, cause?: unknown) =>
      new StageError({ stage: "DispatchOutbound", message: `The channel "${supervised.name}" ${why}`, cause })
    const channel =
      supervised.channel ??
      (yield* Effect.timeoutOrElse(supervised.whenUp, {
        duration: RESTART_WAIT,
        orElse: () => cannot("is down.", NOT_NOW)
      }))
    if (channel?.send === undefined) return false
    yield* answer(() => channel.send?.({ ...delivery, envelope, content: Envelope.content(outbound) })).pipe(
      Effect.catchCause((cause) => cannot(`could not send: ${describe(Cause.squash(cause))}`, Cause.squash(cause))),
      Effect.timeoutOrElse({
        duration: PATIENCE,
        orElse: () => cannot(`has not sent a reply in ${PATIENCE}.`, NOT_NOW)
      })
    )
    return true
  })

  /** Gives the function that shows a turn's events to its channel, if that wants them. */
  const viewer = Effect.fnUntraced(function* (
    inbound: Inbound
  ): Effect.fn.Return<Viewer | undefined, never, Scope.Scope> {
    const { name, channel } = channels.get(inbound.envelope.channel) ?? {}
    if (channel?.wrapStream === undefined) return undefined
    const [opened, over] = [Deferred.makeUnsafe<Emit<StreamEvent>>(), Deferred.makeUnsafe<void>()]
    const events = emitting((emit: Emit<StreamEvent>) =>
      Effect.andThen(Deferred.succeed(opened, emit), Deferred.await(over))
    )
    const reading = yield* Stream.runDrain(Stream.suspend(() => channel.wrapStream!(events, inbound))).pipe(
      Effect.catchCause((cause) =>
        Effect.logWarning(`The channel "${name}" failed to show a turn, which goes on.`, cause)
      ),
      Effect.forkScoped({ startImmediately: true })
    )
    let isStuck = false
    const leave = () => {
      isStuck = true
      reading.interruptUnsafe()
      return Effect.logWarning(
        `The channel "${name}" has kept a turn waiting for ${PATIENCE}. The turn goes on without it.`
      )
    }
    const waiting = Effect.timeoutOrElse(Fiber.await(reading), { duration: PATIENCE, orElse: leave })
    const gone = Effect.suspend(() => (isStuck ? Effect.void : Effect.asVoid(waiting)))
    return {
      show: (batch) =>
        Effect.raceFirst(
          gone,
          Effect.flatMap(Deferred.await(opened), (emit) => emit(batch))
        ),
      end: Effect.andThen(Deferred.succeed(over, undefined), gone)
    }
  })

  return { send, viewer }
}
