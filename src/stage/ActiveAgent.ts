import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { TurnError } from "../core/Errors.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { ModelService } from "./Model.ts"
import type { OnRetry, RetryPolicy } from "./retry.ts"
import type { RunModelInput } from "./RunModel.ts"
import type { ToolCallInput, PathResult } from "./ToolCall.ts"
import type { Turn } from "./Turn.ts"

/** What the default stages ask of the turn's agent. */
export interface ActiveAgent {
  readonly model: ModelService
  readonly retry: RetryPolicy
  readonly retried: OnRetry
  readonly loop: (input: RunModelInput) => Stream.Stream<StreamEvent, TurnError, Turn>
  readonly toolPath: (call: ToolCallInput) => Effect.Effect<PathResult, TurnError, Turn>
  readonly toolHandler: (call: ToolCallInput) => Effect.Effect<PathResult, TurnError, Turn>
}

/** The runtime installs this for each turn, which is why a default Layer needs nothing to be built. */
export const ActiveAgent = Context.Reference<ActiveAgent>("effect-capstan/ActiveAgent", {
  defaultValue: () => {
    throw new Error("The default RunModel, ModelCall, ToolCall and ToolHandler run only inside a turn.")
  }
})
