/** Shares the turns that may run at once between namespaces. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

interface Claim {
  readonly namespace: string
  /** Nothing else may run beside it. */
  isAlone: boolean
  readonly granted: Latch.Latch
}

/** How many of something each namespace has. A namespace with none costs no memory. */
export class Tally extends Map<string, number> {
  total = 0
  of(namespace: string) {
    return this.get(namespace) ?? 0
  }
  add(namespace: string, change: number) {
    this.total += change
    this.set(namespace, this.of(namespace) + change)
    if (this.of(namespace) === 0) this.delete(namespace)
  }
}

/** When the limit is reached, a namespace that has less than an equal share of it still has room. */
export const hasRoom = (load: Tally, namespace: string, limit: number) =>
  load.total < limit || load.of(namespace) < limit / (load.size + Number(!load.has(namespace)))

/** Gives the Effect that waits for a slot, and holds it until its scope closes. With `aloneFor`, no other is given for that long. */
export const makeSlots = (limit: number) => {
  const waiting = new Set<Claim>()
  const running = new Tally()
  let alone: Claim | undefined

  /** A free slot goes to the namespace that has the fewest, and there to the claim that came first. */
  const rank = ({ isAlone, namespace }: Claim) => (isAlone ? -1 : running.of(namespace))
  const grant = () => {
    while (waiting.size > 0 && alone === undefined && running.total < limit) {
      const next = [...waiting].reduce((best, each) => (rank(each) < rank(best) ? each : best))
      if (next.isAlone && running.total > 0) return
      if (next.isAlone) alone = next
      waiting.delete(next)
      running.add(next.namespace, 1)
      next.granted.openUnsafe()
    }
  }
  const leave = (claim: Claim) => {
    if (!waiting.delete(claim)) running.add(claim.namespace, -1)
    share(claim)
  }

  const share = (claim: Claim) => {
    claim.isAlone = false
    if (alone === claim) alone = undefined
    grant()
  }

  return Effect.fnUntraced(function* (namespace: string, aloneFor?: Duration.Input) {
    const claim = { namespace, isAlone: aloneFor !== undefined, granted: Latch.makeUnsafe() }
    yield* Effect.acquireRelease(
      Effect.sync(() => (waiting.add(claim), grant())),
      () => Effect.sync(() => leave(claim))
    )
    if (aloneFor !== undefined)
      yield* Effect.forkScoped(
        Effect.delay(
          Effect.sync(() => share(claim)),
          aloneFor
        )
      )
    yield* claim.granted.await
  })
}
