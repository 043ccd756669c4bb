/** On a runner: the routers that attend each session, and a turn's way out to their channels. */
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schedule from "effect/Schedule"
import { randomUUID } from "node:crypto"
import { addressed, NOT_NOW, RESTART_WAIT } from "../channel/outlets.ts"
import { StageError, StoreError } from "../core/Errors.ts"
import { makeMembers } from "../session/bySession.ts"
import { addNote, type Work } from "../session/Inbox.ts"
import type { Outlets } from "../session/Sessions.ts"
import type { Store } from "../tape/siblings.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { plainEnvelope, plainInbound, receiveError } from "./crossing.ts"
import type { ChannelRequest, SendOutcome, SendRequest } from "./Session.ts"

/** A router that has offered its channels for a session. */
interface AttendingRouter {
  readonly id: string
  readonly channels: ReadonlyArray<string>
  readonly ask: (request: ChannelRequest) => void
  readonly left: Latch.Latch
}

/** How long the router that took a message is waited for, before another with the same channel will do. */
const FIRST_CLAIM = "2 seconds"

const POLL = Schedule.min([Schedule.exponential(1), Schedule.spaced(100)])

export const makeRouters = (store: Store, isHere: (id: TapeId) => boolean) => {
  const attending = makeMembers<AttendingRouter>()
  const outcomes = new Map<string, Deferred.Deferred<SendOutcome>>()

  const attend = (id: TapeId, router: Omit<AttendingRouter, "left">) =>
    Effect.flatMap(
      Effect.acquireRelease(Latch.make(), (left) => left.open),
      (left) => attending.join(id, { ...router, left })
    )

  /** It gives nothing at the end of `wait`, or when the session has moved, since no router can then come. */
  const find = (id: TapeId, fits: (router: AttendingRouter) => boolean, wait: Duration.Input) =>
    Effect.sync(() => (isHere(id) ? [...attending.of(id)].findLast(fits) : undefined)).pipe(
      Effect.repeat({ schedule: POLL, while: (found) => found === undefined && isHere(id) }),
      Effect.timeoutOrElse({ duration: wait, orElse: () => Effect.undefined })
    )

  /** Asks another node to send an outbound, and waits for the outcome. */
  const sendVia =
    (ask: (request: SendRequest) => void): Outlets["send"] =>
    (outbound, { inbound, ...delivery }) =>
      Effect.suspend(() => {
        const [ticket, outcome] = [randomUUID(), Deferred.makeUnsafe<SendOutcome>()]
        outcomes.set(ticket, outcome)
        ask({
          kind: "send",
          ticket,
          outbound: plainEnvelope(outbound),
          delivery: { ...delivery, inbound: inbound && plainInbound(inbound) }
        })
        return Deferred.await(outcome).pipe(
          Effect.flatMap((sent) =>
            "error" in sent ? Effect.fail(receiveError(sent.error)) : Effect.succeed(sent.isSent)
          ),
          Effect.ensuring(Effect.sync(() => outcomes.delete(ticket)))
        )
      })

  const outletsFor = (id: TapeId, work: Work): Outlets => {
    const { front: origin, via } = work
    // Work that was stored before there was a cluster says only which channel it came through.
    const speaks = (channel: unknown): channel is string =>
      (origin?.channels ?? [via]).some((name) => name !== undefined && name === channel)
    const routerWith = Effect.fnUntraced(function* (
      channel: string,
      wait: Duration.Input,
      advertise: Effect.Effect<void> = Effect.void
    ) {
      const has = ({ channels }: AttendingRouter) => channels.includes(channel)
      const first = yield* find(id, (router) => (origin ? router.id === origin.id : has(router)), FIRST_CLAIM)
      return first ?? (origin && (yield* Effect.andThen(advertise, find(id, has, wait))))
    })

    /** Every router looks for this note, and attends the session if it has the channel. */
    const advertise = Effect.catch(addNote(store, id, work, { event: "unclaimed", by: "runner" }), ({ message }) =>
      Effect.logWarning(message)
    )

    const send: Outlets["send"] = Effect.fnUntraced(function* (outbound, delivery) {
      const { channel } = addressed(outbound, delivery.inbound)
      if (!speaks(channel)) return false
      for (let router; (router = yield* routerWith(channel, RESTART_WAIT, advertise));) {
        const isSent = yield* Effect.raceFirst(
          sendVia(router.ask)(outbound, delivery),
          Effect.as(router.left.await, undefined)
        )
        if (isSent !== undefined) return isSent
      }
      // This leaves the message queued, and the session's next runner sends the reply.
      if (!isHere(id))
        return yield* new StoreError({ reason: "lease-lost", message: "The session has moved to another runner." })
      if (origin === undefined) return false
      return yield* new StageError({
        stage: "DispatchOutbound",
        message: `No node has the channel "${channel}" open.`,
        cause: NOT_NOW
      })
    })

    const viewer: Outlets["viewer"] = Effect.fnUntraced(function* (inbound) {
      const { channel } = inbound.envelope
      const router = speaks(channel) ? yield* routerWith(channel, 1) : undefined
      if (router === undefined) return undefined
      const ticket = randomUUID()
      router.ask({ kind: "view", ticket, inbound: plainInbound(inbound) })
      yield* Effect.addFinalizer(() => Effect.sync(() => router.ask({ kind: "end", ticket })))
      return { show: (events) => Effect.sync(() => router.ask({ kind: "show", ticket, events })), end: Effect.void }
    })

    return { send, viewer }
  }

  const delivered = (ticket: string, outcome: SendOutcome) =>
    Effect.suspend(() => {
      const waiting = outcomes.get(ticket)
      return waiting ? Effect.asVoid(Deferred.succeed(waiting, outcome)) : Effect.void
    })

  return { attend, delivered, outletsFor, sendVia }
}
