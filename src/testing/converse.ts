/** Plays the people in a scenario. It can be started again in a new process, and goes on where it had got to. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { viewOf } from "../agent/View.ts"
import type { ModelRequest } from "../core/ModelRequest.ts"
import type { Pending } from "../core/StreamEvent.ts"
import * as Capstan from "../runtime/Capstan.ts"
import type { Turn } from "../stage/Turn.ts"
import { DONE } from "./lastWord.ts"
import type { Reply } from "./Reply.ts"
import type { Run } from "./Run.ts"
import type { Saboteur } from "./Saboteur.ts"
import type { Scenario, ScenarioTurn } from "./Scenario.ts"

/** Time passes between turns, so that anything which depends on it shows. */
const PAUSE = "61 seconds"

/** A turn that takes this long, on the simulated clock, is stuck. */
const PATIENCE = "1 hour"

const STUCK = `The turn had not ended after ${PATIENCE} of simulated time. It is stuck, or it waits long for something real.`

const replyTo = ({ needsReply }: Pending) => (needsReply ? { reply: "Yes." } : {})

export const makeConversation = (
  scenario: Scenario,
  agent: string | undefined,
  lastWords: ReadonlyMap<string | undefined, string>,
  saboteur: Saboteur,
  lastResort: (duration: typeof PATIENCE) => Effect.Effect<void>
) => {
  const turns: Array<Run["turns"][number]> = []
  const asks: Array<string> = []
  let struckBefore = 0
  const keyOfTurn = () => `turn-${turns.length + 1}`

  /** By the count of replies on the tape, so that a retry or a resume gets the reply that it missed. */
  const reply = ({ purpose }: ModelRequest, turn: Turn["Service"] | undefined): Reply => {
    if (purpose === "summary") return saboteur.reply("A summary.")
    const { entries, replies } = viewOf(turn?.tape.entries ?? [])
    const isOurs = entries[0]?.kind === "turn_started" && entries[0].key === keyOfTurn()
    const current = scenario.turns[turns.length]
    const script = turn?.parent !== undefined ? current?.children?.[turn.agent] : isOurs ? current?.replies : undefined
    return saboteur.reply(script?.[replies.length] ?? lastWords.get(turn?.agent) ?? DONE)
  }

  /** The key makes sending it again a resume. */
  const take = Effect.fnUntraced(function* ({ envelope, approvals = [] }: ScenarioTurn) {
    let result = yield* Capstan.processInbound(envelope, { agent, key: keyOfTurn() })
    for (let [next] = result.pending; next !== undefined; [next] = result.pending) {
      if (!asks.includes(next.id)) asks.push(next.id)
      const approved = approvals[asks.indexOf(next.id)]
      if (approved === undefined) break
      result = yield* (approved ? Capstan.approve : Capstan.deny)(next.id, {
        session: result.session,
        ...replyTo(next)
      })
    }
    return result
  })

  const carryOn = Effect.gen(function* () {
    for (const turn of scenario.turns.slice(turns.length)) {
      if (turns.length > 0) yield* Effect.sleep(PAUSE)
      const stuck = Effect.andThen(lastResort(PATIENCE), Effect.die(new Error(STUCK)))
      const fiber = yield* Effect.forkChild(Effect.raceFirst(take(turn), stuck))
      saboteur.interrupt = () => fiber.interruptUnsafe()
      const exit: Exit.Exit<Effect.Success<ReturnType<typeof take>>, unknown> = yield* Fiber.await(fiber)
      turns.push({ exit, faults: saboteur.struck.slice(struckBefore) })
      struckBefore = saboteur.struck.length
      asks.length = 0
    }
  })

  return { turns, reply, carryOn }
}
