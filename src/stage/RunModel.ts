import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { answer } from "../core/Answer.ts"
import type { Content } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { TurnState } from "../core/TurnState.ts"
import { ActiveAgent } from "./ActiveAgent.ts"
import type { Link } from "./compose.ts"
import { type Hook, isAnswer, type MayAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

export interface RunModelInput {
  readonly prompt: Content
  readonly session: string
  readonly state: TurnState
}

/**
 * The whole model stage; by default, the agent loop. The turn's output is the text of the last `final` event, or
 * without one, the text deltas joined. A replacement does its own recording.
 */
export class RunModel extends Stage.makeStream<RunModel, RunModelInput, StreamEvent>()("RunModel", (input) =>
  Stream.unwrap(ActiveAgent.useSync((agent) => agent.loop(input)))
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
