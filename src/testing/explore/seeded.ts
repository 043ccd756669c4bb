import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { Ids, idsFrom } from "../../core/Ids.ts"

const randomFrom = (seed: string) =>
  Random.withSeed(
    Random.Random.useSync((random) => random),
    seed
  )

/** Ids and `Random`, from separate streams, so that code which draws a number changes no id. */
export const seeded = Effect.fnUntraced(function* (seed: number | string) {
  const forIds = yield* randomFrom(`ids ${seed}`)
  const ids = idsFrom((below) => Math.floor(forIds.nextDoubleUnsafe() * below))
  return Context.add(Context.make(Ids, ids), Random.Random, yield* randomFrom(`random ${seed}`))
})

/** Choices from a seed, with no Effect, for the places that make very many. */
export const diceFrom = (seed: number | string) =>
  Effect.map(randomFrom(`dice ${seed}`), (random) => {
    const below = (count: number) => Math.floor(random.nextDoubleUnsafe() * count)
    return {
      below,
      chance: (share: number) => random.nextDoubleUnsafe() < share,
      /** List a value twice to make it twice as likely. */
      pick: <A>(values: ReadonlyArray<A>) => values[below(values.length)]!
    }
  })

export type Dice = Effect.Success<ReturnType<typeof diceFrom>>
