/** Adds timers, events and the passing of time to a check's scenarios, once its subject has shown that it waits. */
import * as Tool from "effect/ai/Tool"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { isJson } from "../../core/data/json.ts"
import type * as Generate from "../Generate.ts"
import type { Run } from "../Run.ts"
import type { Scenario, ScenarioEvent, ScenarioTurn } from "../Scenario.ts"
import { callerOf, type Caller, styleFrom } from "./hostileCalls.ts"
import type { Dice } from "./seeded.ts"

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000]

/** The small ones fall inside a turn, and the round ones on the same moment as other timers. */
const DELAYS = [0, 1, 3, 10, 61_000, HOUR, DAY, 3 * DAY]
const CRONS = ["* * * * *", "0 * * * *", "0 0 * * *", "0 8 * * 1-5"]

/** A point that no turn reaches, which stands for its end. */
const END = 99

export interface ExploringTime extends Generate.Options {
  readonly seed: string
  readonly concurrent: boolean
  /** Whether the agent may start a child in the background. */
  readonly hasBackground: boolean
  readonly timers?: boolean | undefined
}

export const makeTimeExplorer = (
  dice: Dice,
  { timers, hasBackground, concurrent, hints = [], seed }: ExploringTime
) => {
  const { below, chance, pick } = dice
  let isOn = timers ?? hasBackground
  /** The events that calls have waited for. Those with the same Schema share their payloads. */
  const names: Array<{ readonly name: string; readonly payloads: Caller }> = []
  const bySchema = new Map<string, Caller | undefined>()

  const learn = Effect.fnUntraced(function* (run: Run) {
    const waits = run.tapes.flatMap(({ entries }) =>
      entries.flatMap((entry) => (entry.kind === "approval_requested" && entry.waitsFor) || [])
    )
    isOn ||= timers === undefined && waits.length + (run.timers?.length ?? 0) > 0
    for (const { event: name, schema: { $defs = {}, ...payload } = {} } of waits) {
      if (name === undefined || names.some((each) => each.name === name)) continue
      const parameters = { type: "object", properties: { payload }, required: ["payload"], $defs }
      const key = JSON.stringify(parameters)
      if (!bySchema.has(key)) {
        // An event whose JSON Schema cannot be sampled never comes, and its wait times out.
        const made = yield* Effect.exit(callerOf(Tool.dynamic("event", { parameters }), hints, seed))
        bySchema.set(key, made._tag === "Success" ? made.value : undefined)
      }
      const payloads = bySchema.get(key)
      if (payloads !== undefined) names.push({ name, payloads })
    }
  })

  const events = (): Array<ScenarioEvent> => {
    const { name, payloads } = pick(names)
    const { arguments: json } = payloads(dice, styleFrom(dice, "mixed"))
    const payload = Predicate.hasProperty(json, "payload") && isJson(json.payload) ? json.payload : null
    const at = pick([0, END, END, concurrent ? 1 + below(6) : END])
    const event = {
      at,
      payload,
      ...((at === 0 || chance(0.3)) && { name }),
      ...(at === END && chance(0.3) && { late: true })
    }
    return chance(0.3) ? [event, event] : [event]
  }

  const timed = (turn: ScenarioTurn, isRouted: boolean): ScenarioTurn => ({
    ...turn,
    ...(names.length > 0 && chance(0.5) && { events: Arr.makeBy(1 + below(2), events).flat() }),
    ...(chance(0.2) && { pauseMs: pick(DELAYS) }),
    // A router stores only plain data.
    ...(isJson(turn.envelope) && {
      ...(isRouted && { router: turn.router ?? "follow_up" }),
      ...(concurrent && chance(0.3) && (chance(0.7) ? { laterMs: pick(DELAYS) } : { cron: pick(CRONS) }))
    })
  })

  /** It draws no number while it is off, so the seeds of other subjects keep their scenarios. */
  const add = (scenario: Scenario): Scenario => {
    if (!isOn || chance(0.2)) return scenario
    const isRouted = chance(0.7)
    // What fires later makes more writes than the turn that set it.
    const turns = scenario.turns.map((turn) => ({
      ...timed(turn, isRouted),
      ...(turn.faults && {
        faults: turn.faults.map((fault) =>
          fault.kind === "crash" || fault.kind === "store"
            ? { ...fault, at: fault.at + below(pick([1, 10, 30])) }
            : fault
        )
      })
    }))
    return { ...scenario, turns, restMs: pick([MINUTE, DAY, 4 * DAY, 40 * DAY]) }
  }
  return { learn, add }
}
