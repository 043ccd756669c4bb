import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"

const SIGNALS = ["SIGINT", "SIGTERM"] as const

/**
 * Notes who hears the signals now, before any plugin is loaded: that is the runtime, which would interrupt the command.
 * It gives the Effect that takes them over for a scope.
 */
export const claimSignals = Effect.sync(() => {
  const before = SIGNALS.flatMap((signal) => process.listeners(signal).map((listener) => [signal, listener] as const))
  return Effect.tap(Queue.unbounded<NodeJS.Signals>(), (signals) => {
    const ours = SIGNALS.map((signal) => [signal, () => void Queue.offerUnsafe(signals, signal)] as const)
    const swap = (from: typeof before, to: typeof before) =>
      Effect.sync(() => {
        for (const [signal, listener] of to) process.on(signal, listener)
        for (const [signal, listener] of from) process.off(signal, listener)
      })
    return Effect.acquireRelease(swap(before, ours), () => swap(ours, before))
  })
})
