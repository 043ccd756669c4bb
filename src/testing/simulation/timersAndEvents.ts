/** What comes to a scenario's sessions from outside their turns: timers and events. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { listAwaited } from "../../agent/tools/answers.ts"
import { Router } from "../../channel/Router.ts"
import * as Timers from "../../channel/Timers.ts"
import type { ScenarioEvent, ScenarioTurn } from "../Scenario.ts"

/** Sets a turn's message as a timer. Setting it again after a crash is harmless, since its key and its time are the same. */
export const setTimer = Effect.fnUntraced(function* (
  played: { readonly script: ScenarioTurn; readonly key: string; due: number | undefined },
  agent: string | undefined
) {
  const [{ envelope, laterMs = 0, cron }, { key }] = [played.script, played]
  if (cron !== undefined) return yield* Effect.asVoid(Timers.add({ name: key, message: envelope, cron, agent }))
  played.due ??= (yield* Clock.currentTimeMillis) + laterMs
  yield* (yield* Router).submit(envelope, { agent, key, at: played.due })
})

/** Delivers an event as a webhook does: again if the store fails, and not if it is refused. */
export const deliver = Effect.fnUntraced(function* (
  { name, payload, late }: ScenarioEvent,
  session: string,
  pass: (millis: number) => Effect.Effect<void>
) {
  const router = yield* Router
  const waits = (yield* Effect.orDie(listAwaited({}))).flatMap(({ waitsFor, session, until }) =>
    waitsFor?.event === undefined ? [] : [{ event: waitsFor.event, session, until }]
  )
  const first = Math.min(...waits.map(({ until = Infinity }) => until))
  if (late && first < Infinity) yield* pass(Math.max(0, first - (yield* Clock.currentTimeMillis)))
  for (const { event, ...where } of name === undefined ? waits : [{ event: name, session }])
    yield* router
      .deliver(event, payload, where)
      .pipe(Effect.retry({ while: ({ _tag }) => _tag === "StoreError" }), Effect.ignore)
})
