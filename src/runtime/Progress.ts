/** A turn in progress. It gains its session and its tape on the way. */
import * as Effect from "effect/Effect"
import type { Running } from "../agent/Mounted.ts"
import type { Envelope } from "../core/Envelope.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import type { Emit } from "../stage/emitting.ts"
import { Turn } from "../stage/Turn.ts"
import { pendingIn, promptOf, type RecordedTurn, repliedIn } from "../tape/turns.ts"
import type { Descent } from "./descent.ts"
import { Outcome } from "./Outcome.ts"

export class Progress {
  turn: Turn["Service"]
  /** Where it has got to, for `onError`. */
  stage = "ResolveSession"
  readonly outcome: Outcome
  readonly running: Running
  readonly emit: Emit<StreamEvent> | undefined
  readonly descent: Descent | undefined

  constructor(
    turn: Turn["Service"],
    running: Running,
    emit: Emit<StreamEvent> | undefined,
    descent: Descent | undefined
  ) {
    this.outcome = new Outcome(running.meter)
    this.descent = descent
    this.turn = turn
    this.running = running
    this.emit = emit
  }

  run<I, O, E>(stage: { stageName: string; run: (input: I) => Effect.Effect<O, E, Turn> }, input: I) {
    return Effect.suspend(() => {
      this.stage = stage.stageName
      return Effect.provideService(stage.run(input), Turn, this.turn)
    })
  }

  /** Makes this a further attempt at a recorded turn. */
  carryOn({ start }: RecordedTurn) {
    this.turn = { ...this.turn, id: start.turn, caller: start.caller }
  }

  /** Takes the outcome from a turn that is over. */
  recall({ start, entries, end }: RecordedTurn) {
    const status = end?.status === "waiting" ? "waiting" : "done"
    const text = end?.output ?? repliedIn(entries)
    this.outcome.take({
      kind: "final",
      status,
      text,
      pending: pendingIn(entries),
      ...(end?.truncated && { truncated: true })
    })
    const work = { id: start.turn, prompt: promptOf(entries)?.content ?? "", status } as const
    return Effect.as(
      status === "done" && text !== "" && this.emit ? this.emit([{ kind: "text", delta: text }]) : Effect.void,
      work
    )
  }

  result({ prompt, status }: Pick<TurnResult, "prompt" | "status">, outbounds: ReadonlyArray<Envelope>): TurnResult {
    const { id: turnId, namespace, session, state } = this.turn
    const { output, final } = this.outcome
    const { usage, cost } = this.running.meter.total
    return {
      namespace,
      session,
      turnId,
      status,
      prompt,
      output,
      ...(final?.truncated && { truncated: true }),
      outbounds,
      state,
      usage,
      cost,
      pending: final?.pending ?? []
    }
  }
}
