/** What a server sends unasked: progress, questions and changes. Each goes to the call that it belongs to. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Fields, Listener } from "./Connection.ts"

interface Call {
  readonly listener: Listener
  /** Whether the server has answered it, once it is over. */
  readonly ended: Deferred.Deferred<boolean>
  isAsking?: boolean
}

/** Over HTTP, a call's own fiber reads what the server says about it. */
const Reading = Context.Reference<Call | undefined>("effect-capstan/mcp/Reading", { defaultValue: () => undefined })

/** A question does not name its call. But that call cannot end without the answer, so it is the last one left. */
const lastOf = (calls: ReadonlyArray<Call>): Effect.Effect<Call | undefined> =>
  calls.length < 2
    ? Effect.succeed(calls[0])
    : Effect.raceAll(calls.map((call) => Effect.map(Deferred.await(call.ended), (was) => ({ call, was })))).pipe(
        Effect.flatMap(({ call, was }) => (was ? lastOf(calls.filter((each) => each !== call)) : Effect.undefined))
      )

export const makeCalls = () => {
  const open = new Map<unknown, Call>()
  let [tokens, changes, isSeeking] = [0, 0, false]

  const asker = Effect.flatMap(Reading, (reading) => {
    // With two questions open, neither call would end, and one user could get the other's.
    if (reading !== undefined || isSeeking) return Effect.succeed(reading)
    isSeeking = true
    const candidates = [...open.values()].filter(({ isAsking }) => !isAsking)
    return Effect.ensuring(
      lastOf(candidates),
      Effect.sync(() => (isSeeking = false))
    )
  })
  const changed = Effect.asVoid(Effect.sync(() => changes++))

  return {
    /** Sends a request, with the `_meta` that lets its listener hear of it. */
    during: <A, E>(listener: Listener | undefined, send: (meta: Fields) => Effect.Effect<A, E>) =>
      Effect.suspend(() => {
        if (listener === undefined) return send({})
        const [progressToken, call] = [++tokens, { listener, ended: Deferred.makeUnsafe<boolean>() }]
        open.set(progressToken, call)
        return Effect.onExit(Effect.provideService(send({ progressToken }), Reading, call), (exit) => {
          open.delete(progressToken)
          return Deferred.succeed(call.ended, Exit.isSuccess(exit))
        })
      }),
    notice: (method: string, params: Fields) => {
      if (method === "notifications/progress")
        return open.get(params.progressToken)?.listener.progress(params) ?? Effect.void
      return /^notifications\/(tools|prompts)\/list_changed$/.test(method) ? changed : Effect.void
    },
    /** Gives the user's answer, or nothing if it cannot be told whose call is asking. */
    ask: Effect.fnUntraced(function* (params: Fields) {
      const call = yield* asker
      if (call === undefined) return undefined
      call.isAsking = true
      const answer = yield* Effect.raceFirst(
        call.listener.ask(params),
        Effect.as(Deferred.await(call.ended), "ended" as const)
      )
      call.isAsking = false
      return answer
    }),
    changed,
    watch: Effect.sync(() => {
      const seen = changes
      return Effect.sync(() => changes !== seen)
    })
  }
}
