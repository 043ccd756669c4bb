/** The model stage, whose default is the agent loop. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { answer } from "../core/Answer.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import { type Emit, emitting } from "../stage/emitting.ts"
import { type Hook, isAnswer, type MayAnswer } from "../stage/Hook.ts"
import type { Link } from "../stage/middleware.ts"
import * as Stage from "../stage/Stage.ts"
import { Attempt } from "./Attempt.ts"
import { loop, type RunModelInput } from "./loop.ts"

/**
 * The stage that produces a turn's answer, which by default is the agent loop. The turn's output is the text of the
 * last `final` event or, without one, the text deltas joined. A replacement must write to the tape itself.
 */
export class RunModel extends Stage.makeStream<RunModel, RunModelInput, StreamEvent>()("RunModel", (input) =>
  emitting((emit: Emit<StreamEvent>) =>
    Attempt.use((attempt) => attempt.loop.lock.withPermit(loop(attempt, input, emit)))
  )
) {}

type Events = Stream.Stream<StreamEvent, unknown>

const replacing = <A>(toEvents: (answer: A) => Events): Hook<MayAnswer<RunModelInput, A>> => ({
  stage: RunModel,
  link: (handler, owner): Link<RunModelInput, Events> => ({
    owner,
    run: (input, next) =>
      answer(() => handler(input)).pipe(
        Effect.map((given) => (isAnswer(given) ? toEvents(given) : next(input))),
        Stream.unwrap
      )
  })
})

/** The first answer, as text or as a stream, replaces the stage. */
export const runModel = replacing((text: string) =>
  typeof text === "string"
    ? Stream.succeed({ kind: "text", delta: text })
    : Stream.die(new TypeError("it must answer with a string"))
)
export const runModelStream = replacing((events: Events) => events)
