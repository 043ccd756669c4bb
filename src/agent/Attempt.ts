/** One attempt at a turn. A turn has a further attempt each time that it is resumed. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Semaphore from "effect/Semaphore"
import type { Edit } from "../core/Edit.ts"
import type { StoreError } from "../core/Errors.ts"
import type { Content } from "../core/Message.ts"
import type { Bounds } from "../core/Spent.ts"
import type { ExtraEvent, StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import type { Emit } from "../stage/emitting.ts"
import type { AnyStage } from "../stage/middleware.ts"
import type { TurnFields } from "../stage/Turn.ts"
import type { HeldTape } from "../tape/Tape.ts"
import type { Meter } from "./budget/Meter.ts"
import type { MountedAgent } from "./MountedAgent.ts"
import type { SteeringInbox } from "./steering.ts"
import type { Assignment } from "./tools/MountedTool.ts"

/** The facts of an attempt. Until the turn holds its session, `tape` is empty and takes no entries. */
export interface Attempt {
  readonly turn: TurnFields
  readonly agent: MountedAgent
  readonly tape: HeldTape
  readonly meter: Meter
  readonly parent: ParentCall | undefined
  /** The prompt that an earlier attempt recorded. */
  readonly recordedPrompt: Content | undefined
  readonly steering: ReadonlyArray<SteeringInbox["Service"]>
  readonly loop: LoopState
  /** The further events that its stream has asked for. They pass no middleware, which does not know their kinds. */
  readonly extras: { readonly include: ReadonlyArray<ExtraEvent["kind"]>; readonly emit: Emit<ExtraEvent> } | undefined
  /** One of the runtime's agents. */
  readonly agentNamed: (name: string) => MountedAgent | undefined
  /** Takes a child's turn in this session, under this key. */
  readonly startChild: (
    child: Assignment & {
      readonly session: string
      readonly key: string
      readonly emit: Emit<StreamEvent | ExtraEvent>
      readonly include: ReadonlyArray<ExtraEvent["kind"]> | undefined
    }
  ) => Effect.Effect<TurnResult, unknown>
  /** Queues a child to run beside this turn, or says why not. A turn has this only if it can be told the result. */
  readonly queueChild?:
    | ((
        child: Assignment & { readonly session: string; readonly key: string; readonly budget: Bounds },
        attempt: Attempt
      ) => Effect.Effect<string | undefined, StoreError>)
    | undefined
}

/** The tool call that a turn started in. */
export interface ParentCall {
  readonly id: string
  readonly attempt: Attempt
  /** How many calls from code lie between it and the model's. */
  readonly depth: number
  /** The call's tool is the child agent itself, and not code that runs an agent. */
  readonly isDelegated: boolean
}

/** What the runs of the loop in one attempt share. There are several if middleware calls `next` again. */
export class LoopState {
  /** Two loops on one tape would each answer the other's calls. */
  readonly lock = Semaphore.makeUnsafe(1)
  hasBegun = false
  /** The text that has reached the caller since the last step's request, when the tape held `from` entries. */
  streamed: { readonly from: number; text: string } | undefined
  /** Who wrote what in the system prompt. */
  edits: Array<Edit> = []
  /** The prompt as it stands, once middleware has replaced it, and who has. */
  replacedPrompt: { readonly content: Content; readonly by: ReadonlyArray<string> } | undefined
  /** The middleware that has the turn and has not passed it on to the loop. */
  answeredBy: string | undefined
  /** The answer that the loop has taken past the guards. */
  approvedAnswer: string | undefined
  /** The agent that the loop has stopped for. */
  handedTo: string | undefined
}

/** The runtime provides this to every stage, which is why a default Layer needs nothing to be built. */
export const Attempt = Context.Reference<Attempt>("effect-capstan/Attempt", {
  defaultValue: () => {
    throw new Error("The default RunModel, ToolCall and ToolHandler run only inside a turn.")
  }
})

/** The stage that the loop itself is calling. The loop records its own calls, and a plugin's are recorded for it. */
export const CalledByLoop = Context.Reference<AnyStage | undefined>("effect-capstan/CalledByLoop", {
  defaultValue: () => undefined
})

/** How an attempt ended, in the tape's words. */
export const statusOf = (exit: Exit.Exit<{ readonly status: "done" | "waiting" }, unknown>) => {
  if (Exit.isSuccess(exit)) return exit.value.status
  return Cause.hasInterruptsOnly(exit.cause) ? "interrupted" : "failed"
}
