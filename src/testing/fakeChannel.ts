/** A channel with no transport, which a test speaks and listens through. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type { Channel, OpenChannel, Outbound } from "../channel/Channel.ts"
import type { RouterService, SubmitOptions } from "../channel/RouterService.ts"
import type { Envelope } from "../core/Envelope.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"

/**
 * Makes a fake channel, through which a test sends messages and reads replies. Give its `open` to `Router.layer` or to
 * a plugin. `parts` replace the fake's own members.
 */
export const fakeChannel = (parts: Channel = {}) => {
  const sent: Array<Outbound> = []
  const events: Array<StreamEvent> = []
  const unread = Effect.runSync(Queue.unbounded<Outbound>())
  let link = Deferred.makeUnsafe<RouterService>()
  let death = Deferred.makeUnsafe<never, Error>()
  let openings = 0

  const open: OpenChannel = (router) =>
    Effect.acquireRelease(
      Effect.sync((): Channel => {
        openings++
        death = Deferred.makeUnsafe()
        Deferred.doneUnsafe(link, Effect.succeed(router))
        return {
          run: Deferred.await(death),
          send: (outbound) => (sent.push(outbound), Queue.offer(unread, outbound)),
          wrapStream: (stream) => Stream.map(stream, (event) => events.push(event)),
          ...parts
        }
      }),
      () => Effect.sync(() => (link = Deferred.makeUnsafe()))
    )

  return {
    open,
    /** All that it has been given to send. */
    sent: sent as ReadonlyArray<Outbound>,
    /** All the events of its turns. */
    events: events as ReadonlyArray<StreamEvent>,
    /** Submits a message, once the channel is open. */
    say: (envelope: Envelope, options?: SubmitOptions) =>
      Effect.flatMap(
        Effect.suspend(() => Deferred.await(link)),
        (router) => router.submit(envelope, options)
      ),
    /** Waits for the next outbound that has not been taken yet. */
    next: Queue.take(unread),
    /** Makes its `run` fail. */
    die: Effect.suspend(() => Effect.asVoid(Deferred.fail(death, new Error("The test killed it.")))),
    /** How often it has been opened. */
    openings: () => openings
  }
}
