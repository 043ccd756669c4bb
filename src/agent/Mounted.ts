import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { TurnError } from "../core/Errors.ts"
import type { ModelRequest, ToolSpec } from "../core/ModelRequest.ts"
import type { ModelService } from "../stage/Model.ts"
import type { Owned } from "../stage/Owner.ts"
import type { ModelEvent, RetryPolicy } from "../stage/retry.ts"
import type { ToolCallInput, PathResult } from "../stage/ToolCall.ts"
import type { Turn } from "../stage/Turn.ts"
import type { HeldTape } from "../tape/Tape.ts"
import type { Budget, Prices } from "./Budget.ts"
import type { StartChild } from "./children.ts"
import type { Action, Guard } from "./Guard.ts"
import type { OwnLimits } from "./Limits.ts"
import type { Meter } from "./Meter.ts"
import type { Metrics } from "./metrics.ts"
import type { MountedTool } from "./MountedTool.ts"
import type { Output } from "./output.ts"
import type { Policy } from "./Policy.ts"
import type { Reminder, ReminderProvider, Resident, Seam } from "./reminders.ts"
import type { Rights } from "./rights.ts"
import type { SteeringInbox } from "./steering.ts"
import type { ResultTransform } from "./transforms.ts"

/** The function of `ToolCall` or `ToolHandler`. */
export type CallTool = (call: ToolCallInput) => Effect.Effect<PathResult, TurnError, Turn>

/** An agent with its plugins' contributions in place, each list in the one order. */
export interface Mounted {
  readonly name: string
  readonly identity: string
  /** The agent's own system prompt, then its plugins' fragments. */
  readonly fragments: ReadonlyArray<string>
  readonly model: ModelService
  readonly retry: RetryPolicy
  readonly limits: OwnLimits
  /** The bounds that it declares. */
  readonly budget: Partial<Budget>
  readonly prices: Prices
  readonly rights: Rights
  readonly output: Output | undefined
  readonly tools: ReadonlyMap<string, Owned<MountedTool>>
  /** The names of the agents that it may start. */
  readonly children: ReadonlyArray<string>
  readonly specs: ReadonlyArray<ToolSpec>
  readonly guards: Readonly<Record<Action["kind"], ReadonlyArray<Owned<Guard>>>>
  readonly policy: Owned<Policy> | undefined
  /** By kind. */
  readonly residents: ReadonlyMap<string, Owned<Resident>>
  readonly reminders: ReadonlyArray<Owned<Reminder>>
  readonly providers: Readonly<Record<Seam, ReadonlyArray<Owned<ReminderProvider>>>>
  readonly transforms: ReadonlyArray<Owned<ResultTransform>>
  /** The `ToolCall` stage with all its middleware. */
  readonly callTool: CallTool
  /** The `ModelCall` stage with all its middleware. */
  readonly callModel: (request: ModelRequest) => Stream.Stream<ModelEvent, TurnError, Turn>
  readonly metrics: Metrics
  /** In a turn that is traced, it puts a span around a call's whole path. A call that waits has no result. */
  readonly traceTool:
    | (<A extends PathResult | undefined, E, R>(
        agent: Mounted,
        call: { readonly id: string; readonly name: string; readonly arguments: unknown },
        path: Effect.Effect<A, E, R>
      ) => Effect.Effect<A, E, R>)
    | undefined
}

/** An agent at work on one turn. Its fields are set again when the turn has its session. */
export interface Running {
  readonly agent: Mounted
  readonly tape: HeldTape
  readonly meter: Meter
  readonly startChild: StartChild
  readonly steering: ReadonlyArray<SteeringInbox["Service"]>
  /** The turn is being resumed, and the first run of its loop finds the prompt on the tape. */
  hasPrompt?: boolean
  /** The answer that the loop has taken past the guards. */
  cleared?: string
}
