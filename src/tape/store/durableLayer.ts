import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { TapeStore } from "../TapeStore.ts"

const graphs = new WeakSet<Layer.MemoMap>()

/** Whether a durable store has been built in the same graph of Layers. */
export const hasBuiltStore = (memoMap: Layer.MemoMap) => graphs.has(memoMap)

/** The Layer of a durable store. It leaves a mark, so that a runtime beside it can warn that it was not given the store. */
export const durableLayer = <E, R>(make: Effect.Effect<TapeStore["Service"], E, R>) =>
  Layer.effect(
    TapeStore,
    Effect.tap(
      make,
      Effect.map(
        Effect.serviceOption(Layer.CurrentMemoMap),
        Option.map((memoMap) => graphs.add(memoMap))
      )
    )
  )
