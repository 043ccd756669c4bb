/** Runs the model stage, and makes the turn's answer of its events. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import { type Attempt, statusOf } from "../../agent/Attempt.ts"
import { checkOutput } from "../../agent/finishing.ts"
import type { RunModelInput } from "../../agent/loop.ts"
import { keepInterrupted } from "../../agent/model/interrupted.ts"
import { RunModel } from "../../agent/RunModel.ts"
import * as Envelope from "../../core/Envelope.ts"
import { type ErrorJson, InvalidInput, StageError } from "../../core/Errors.ts"
import { tooLarge } from "../../core/sizes.ts"
import type { FinalEvent, StreamEvent } from "../../core/StreamEvent.ts"
import type { TurnResult } from "../../core/TurnResult.ts"
import type { Emit } from "../../stage/emitting.ts"
import { BuildPrompt } from "../../stage/prompt.ts"
import type { SaveStateInput } from "../../stage/state.ts"
import { during, type StageFailure } from "./failure.ts"

/** What a turn came to. */
export interface TurnAnswer extends Pick<TurnResult, "status" | "prompt" | "output" | "pending"> {
  readonly truncated: boolean
}

/** What the model stage's events have said so far. */
class Transcript {
  readonly #meter: Attempt["meter"]
  readonly #loop: Attempt["loop"]
  /** The terminal error that a replacement reported as an event. */
  error: ErrorJson | undefined
  final: FinalEvent | undefined
  #settled = ""
  /** The deltas of the model call in progress, which a retry discards. */
  #attempt = ""

  constructor({ loop, meter }: Attempt) {
    this.#loop = loop
    this.#meter = meter
  }

  get output(): string {
    return this.final?.text ?? this.#settled + this.#attempt
  }

  /** Takes in an event, and says whether to pass it on. The turn makes its own `error` and `final`. */
  readonly take = (event: StreamEvent): boolean => {
    const { streamed } = this.#loop
    switch (event.kind) {
      case "text":
        this.#attempt += event.delta
        if (streamed) streamed.text += event.delta
        return true
      case "usage":
        if (event.agent !== undefined) return true
        this.#meter.reported(event)
        this.#settled += this.#attempt
        this.#attempt = ""
        return true
      case "error":
        if (streamed) streamed.text = ""
        if (event.retrying) this.#attempt = ""
        else this.error = event.error
        return event.retrying
      case "final":
        this.final = event
        this.error ??=
          event.status === "failed" ? (event.error ?? { kind: "unknown", message: "RunModel failed." }) : undefined
        return false
      default:
        return true
    }
  }
}

type Save = (output: string, status: SaveStateInput["status"]) => Effect.Effect<void, StageFailure>

/** `save` runs however the stage ends, with as much output as there was by then. */
export const runModel = (attempt: Attempt, given: RunModelInput, emit: Emit<StreamEvent> | undefined, save: Save) => {
  const input = given.prompt?.length ? given : { ...given, prompt: Envelope.content(attempt.turn.envelope) }
  const excess = tooLarge(input.prompt)
  if (excess !== undefined)
    return during(
      attempt,
      BuildPrompt.stageName,
      Effect.fail(new InvalidInput({ message: `The message is ${excess}.` }))
    )

  const transcript = new Transcript(attempt)
  const answering = Effect.gen(function* () {
    yield* Stream.runForEachArray(RunModel.run(input), (events) => {
      const live = events.filter(transcript.take)
      return emit !== undefined && Arr.isArrayNonEmpty(live) ? emit(live) : Effect.void
    })
    const { error, final, output } = transcript
    if (error !== undefined) return yield* new StageError({ stage: RunModel.stageName, message: error.message })
    const status = final?.status === "waiting" ? "waiting" : "done"
    if (status === "done" && attempt.loop.handedTo === undefined) yield* checkOutput(attempt, output)
    return {
      status,
      prompt: input.prompt,
      output,
      pending: final?.pending ?? [],
      truncated: final?.truncated === true
    } satisfies TurnAnswer
  })
  const saving = (exit: Exit.Exit<TurnAnswer, unknown>) => {
    const status = statusOf(exit)
    const kept = status === "interrupted" ? keepInterrupted(attempt) : Effect.void
    const saved = Effect.andThen(kept, save(transcript.output, status))
    // The model stage's own failure is the one that the caller gets.
    return Exit.isSuccess(exit)
      ? saved
      : Effect.catch(saved, ({ cause }) => Effect.logWarning("SaveState failed after the turn had.", cause))
  }
  return during(attempt, RunModel.stageName, Effect.onExit(answering, saving))
}
