/** Keeps the stored schedules in step with those that a router is given. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { ConfigurationError } from "../core/Errors.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import * as Timers from "./Timers.ts"

/** A schedule that a router sets when it starts. */
export type Declared = Omit<Timers.Options, "name" | "namespace" | "at"> & { readonly cron: string }

const isRecord = Schema.is(
  Schema.Struct({ schedules: Schema.Array(Schema.Struct({ name: Schema.String, session: Schema.String })) })
)

/** The last entry of this tape says which were declared, so that one that is no longer can be removed. */
const recordOf = (namespace: string) => ({ namespace: `${namespace}\0declared`, session: "schedules" })

export const declare = Effect.fnUntraced(function* (namespace: string, given: Readonly<Record<string, Declared>>) {
  const store = yield* TapeStore
  const tape = recordOf(namespace)
  if (Object.keys(given).length + (yield* store.read(tape, { limit: 1 })).length === 0) return
  const lease = yield* store.acquire(tape)
  const [last] = yield* store.read(tape, { from: Math.max(0, lease.length - 1) })
  const schedules = yield* Effect.forEach(Object.entries(given), ([name, options]) =>
    Timers.add({ ...options, name, namespace }).pipe(
      Effect.map(({ session }) => ({ name, session })),
      Effect.catchTag(
        "InvalidInput",
        ({ message }) => new ConfigurationError({ message: `The schedule "${name}" cannot be set. ${message}` })
      )
    )
  )
  const before = isRecord(last) ? last.schedules : []
  if (isDeepStrictEqual(before, schedules)) return
  for (const { name, session } of before.filter((was) => !schedules.some((is) => isDeepStrictEqual(is, was))))
    yield* Effect.catchTag(Timers.remove(name, { namespace, session }), "InvalidInput", Effect.die)
  const entry = { position: lease.length, at: yield* Clock.currentTimeMillis, kind: "declared", schedules }
  yield* store.append(lease, [entry])
}, Effect.scoped)
