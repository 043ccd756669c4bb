/** On a runner: the routers that attend each session, and a turn's way out to their channels. */
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import { randomUUID } from "node:crypto"
import type { Inbound } from "../channel/Channel.ts"
import { addressed, type Outlets, PATIENCE } from "../channel/outlets.ts"
import type { Work } from "../channel/queue.ts"
import { StageError, StoreError } from "../core/Errors.ts"
import { tapeKey } from "../tape/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { plainEnvelope, receiveError } from "./crossing.ts"
import type { Delivery, Errand } from "./Session.ts"

export interface Front {
  readonly id: string
  readonly channels: ReadonlyArray<string>
  readonly ask: (errand: Errand) => void
}

type Attending = Front & { readonly left: Latch.Latch }

/** How long the router that took a message is waited for, before another with the same channel will do. */
const FIRST_CLAIM = "2 seconds"

export const makeFronts = (isHere: (id: TapeId) => boolean) => {
  const attending = new Map<string, Set<Attending>>()
  const deliveries = new Map<string, Deferred.Deferred<Delivery>>()

  const attend = (id: TapeId, given: Front) => {
    const [key, front] = [tapeKey(id), { ...given, left: Latch.makeUnsafe() }]
    return Effect.acquireRelease(
      Effect.sync(() => attending.set(key, (attending.get(key) ?? new Set()).add(front))),
      () => {
        const all = attending.get(key)!
        if (all.delete(front) && all.size === 0) attending.delete(key)
        return front.left.open
      }
    )
  }

  /** It gives nothing at the end of its patience, or when the session has moved, since no router can then come. */
  const find = Effect.fnUntraced(
    function* (id: TapeId, fits: (front: Front) => boolean, _patience: Duration.Input) {
      for (let pause = 1; isHere(id); pause = Math.min(2 * pause, 100)) {
        const found = [...(attending.get(tapeKey(id)) ?? [])].findLast(fits)
        if (found !== undefined) return found
        yield* Effect.sleep(pause)
      }
      return undefined
    },
    (finding, _id, _fits, patience) => Effect.map(Effect.timeoutOption(finding, patience), Option.getOrUndefined)
  )

  const deliver = (front: Attending, errand: Omit<Extract<Errand, { kind: "send" }>, "ticket">) =>
    Effect.suspend(() => {
      const [ticket, delivery] = [randomUUID(), Deferred.makeUnsafe<Delivery>()]
      deliveries.set(ticket, delivery)
      front.ask({ ...errand, ticket })
      return Effect.raceFirst(Deferred.await(delivery), Effect.as(front.left.await, undefined)).pipe(
        Effect.ensuring(Effect.sync(() => deliveries.delete(ticket)))
      )
    })

  const outletsFor = (id: TapeId, { front: origin, via }: Work): Outlets => {
    // Work that was stored before there was a cluster says only which channel it came through.
    const speaks = (channel: unknown): channel is string =>
      (origin?.channels ?? [via]).some((name) => name !== undefined && name === channel)
    const frontWith = Effect.fnUntraced(function* (channel: string, patience: Duration.Input) {
      const has = ({ channels }: Front) => channels.includes(channel)
      const first = yield* find(id, (front) => (origin ? front.id === origin.id : has(front)), FIRST_CLAIM)
      return first ?? (origin && (yield* find(id, has, patience)))
    })
    const plainInbound = (inbound: Inbound) => ({
      ...inbound,
      envelope: { ...(plainEnvelope(inbound.envelope) as object) }
    })

    const send: Outlets["send"] = Effect.fnUntraced(function* (outbound, about) {
      const { channel } = addressed(outbound, about.inbound)
      if (!speaks(channel)) return false
      const errand = {
        kind: "send",
        outbound: plainEnvelope(outbound),
        about: { ...about, inbound: about.inbound && plainInbound(about.inbound) }
      } as const
      for (let front; (front = yield* frontWith(channel, PATIENCE));) {
        const delivery = yield* deliver(front, errand)
        if (delivery !== undefined) return "error" in delivery ? yield* receiveError(delivery.error) : delivery.isSent
      }
      // This leaves the message queued, and the session's next runner sends the reply.
      if (!isHere(id))
        return yield* new StoreError({ reason: "lease-lost", message: "The session has moved to another runner." })
      if (origin === undefined) return false
      return yield* new StageError({ stage: "DispatchOutbound", message: `No node has the channel "${channel}" open.` })
    })

    const viewer: Outlets["viewer"] = Effect.fnUntraced(function* (inbound) {
      const { channel } = inbound.envelope
      const front = speaks(channel) ? yield* frontWith(channel, 0) : undefined
      if (front === undefined) return undefined
      const ticket = randomUUID()
      front.ask({ kind: "view", ticket, inbound: plainInbound(inbound) })
      yield* Effect.addFinalizer(() => Effect.sync(() => front.ask({ kind: "end", ticket })))
      return { show: (events) => Effect.sync(() => front.ask({ kind: "show", ticket, events })), end: Effect.void }
    })

    return { send, viewer }
  }

  const delivered = (ticket: string, delivery: Delivery) =>
    Effect.suspend(() => {
      const waiting = deliveries.get(ticket)
      return waiting ? Effect.asVoid(Deferred.succeed(waiting, delivery)) : Effect.void
    })

  return { attend, delivered, outletsFor }
}
