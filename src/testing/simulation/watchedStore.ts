/** The store as simulated processes see it: it fails or kills them on cue, and frees the leases of the dead. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import type { StoreError } from "../../core/Errors.ts"
import { asItem, Inbox, keyOf } from "../../session/Inbox.ts"
import { isDerived } from "../../tape/siblings.ts"
import { tapeKey } from "../../tape/store/storeRules.ts"
import { readTape } from "../../tape/Tape.ts"
import { type StoredEntry, type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import type { RunTape } from "../Run.ts"
import type { Scenario } from "../Scenario.ts"
import type { Saboteur } from "./Saboteur.ts"
import type { TimerLog } from "./timerLog.ts"

/** A turn whose key the store knows already would not run, and every law would hold of it. */
const USED = `The subject's store holds the turns of an earlier scenario. Its Layer must give an empty store each time that it is built, as SQLite's ":memory:" does.`

export const watchStore = Effect.fnUntraced(function* (
  store: TapeStore["Service"],
  saboteur: Saboteur,
  { version }: Scenario,
  timers: TimerLog
) {
  const outside = yield* Effect.context()
  const written = new Map<string, { readonly id: TapeId; readonly acknowledged: Array<StoredEntry> }>()
  const enqueued = new Set<string>()
  const accepted = new Map<string, { readonly id: TapeId; readonly keys: Array<string> }>()
  let isUsed = false

  const write = <A>(work: Effect.Effect<A, StoreError>, key = "") =>
    version === undefined && key.startsWith("unsent:") ? work : saboteur.write(work)

  const watched: TapeStore["Service"] = {
    ...store,
    append: (lease, entries, consume) => {
      timers.taking(lease.tape, consume)
      return Effect.map(write(store.append(lease, entries, consume), consume?.[0]), () => {
        const key = tapeKey(lease.tape)
        if (!written.has(key)) written.set(key, { id: lease.tape, acknowledged: [] })
        written.get(key)!.acknowledged.push(...entries)
      })
    },
    remove: (lease) => Effect.map(store.remove(lease), () => void written.delete(tapeKey(lease.tape))),
    enqueue: (tape, item) =>
      write(
        Effect.map(store.enqueue(tape, item), (receipt) => {
          const key = JSON.stringify([tapeKey(tape), item.key])
          if (!enqueued.has(key) && receipt.status !== "accepted") isUsed = true
          enqueued.add(key)
          if (receipt.status === "accepted") timers.stored(tape, item.key, item.data)
          if (
            receipt.status === "accepted" &&
            Option.exists(asItem(item.data), ({ kind, session }) => kind === "message" && session === tape.session)
          ) {
            const inbox =
              accepted.get(tapeKey(tape)) ?? accepted.set(tapeKey(tape), { id: tape, keys: [] }).get(tapeKey(tape))!
            inbox.keys.push(item.key.slice("message:".length))
          }
          return receipt
        }),
        item.key
      )
  }

  /** A dead process runs no finalizer, so its leases are held for it from outside, in a scope that outlives it. */
  const forProcess = (lifetime: Scope.Scope): TapeStore["Service"] => ({
    ...watched,
    acquire: Effect.fnUntraced(function* (tape) {
      const scope = yield* Scope.fork(lifetime)
      yield* Effect.addFinalizer(() => Scope.close(scope, Exit.void))
      return yield* Fiber.join(
        Fiber.runIn(Effect.runForkWith(outside)(Scope.provide(store.acquire(tape), scope)), scope)
      )
    })
  })

  const tapes = Effect.suspend(() =>
    isUsed
      ? Effect.die(new Error(USED))
      : Effect.forEach(
          [...written.values()].filter(({ id }) => !isDerived(id.namespace)),
          ({ id, acknowledged }) => Effect.map(readTape(id), (entries): RunTape => ({ ...id, entries, acknowledged }))
        )
  ).pipe(Effect.provideService(TapeStore, store))

  const hasWaited = () => [...enqueued].some((key) => key.includes(',"resume:'))

  /** The messages that a router accepted, and the work that is still in an inbox. */
  const routed = Effect.gen(function* () {
    const messages = [...accepted.values()].flatMap(({ id, keys }) => keys.map((key) => ({ ...id, key })))
    const inboxes = yield* Effect.forEach(messages.length > 0 || hasWaited() ? yield* store.inboxes() : [], (id) =>
      Inbox.read(store, id)
    )
    const items = inboxes.flatMap(({ items }) => items)
    return { messages, queued: items.map((item) => ({ session: item.session, key: keyOf(item) })) }
  })

  return { watched, forProcess, tapes, routed }
})
