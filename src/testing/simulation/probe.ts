/** Hooks that watch a simulation from outside and inside everybody else's. */
import * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { type Guard, isVerdict } from "../../agent/Guard.ts"
import type { MountedAgent } from "../../agent/MountedAgent.ts"
import { RunModel } from "../../agent/RunModel.ts"
import type { ToolCallInput } from "../../agent/tools/results.ts"
import { Allowed, ToolCall, ToolHandler } from "../../agent/tools/ToolCall.ts"
import { answer } from "../../core/Answer.ts"
import type { Plugin } from "../../plugin/Builder.ts"
import { ModelCall } from "../../stage/ModelCall.ts"
import { label, type Owned } from "../../stage/Owner.ts"
import { Turn } from "../../stage/Turn.ts"
import { INNERMOST, OUTERMOST } from "../Recorded.ts"
import type { Run, Tally } from "../Run.ts"

/** The tally of the model or tool call that is running. */
const Current = Context.Reference<Tally | undefined>("effect-capstan/testing/Tally", { defaultValue: () => undefined })

const JUST_INSIDE = { priority: OUTERMOST.priority + 1 }

const ending =
  (tally: Tally) =>
  <A, E>(exit: Exit.Exit<A, E>) =>
    Effect.sync(() => (tally.ended ??= Exit.hasInterrupts(exit) ? "interrupted" : "ended"))

const fire = (tally: Tally | undefined) => {
  if (tally !== undefined) tally.fired++
}

/** Adds the hooks that count after-hooks and saves. `keep` gets each tally as it begins, with the turn's session. */
export const tallying = (plugin: Plugin, keep: (tally: Tally, session: string) => unknown): Plugin => {
  const saves = new WeakMap<object, Tally>()
  const begin = (stage: Tally["stage"], { session }: { readonly session: string }) => {
    const tally: Tally = { stage, ended: undefined, fired: 0 }
    keep(tally, session)
    return tally
  }
  return plugin
    .around(
      ToolCall,
      "tally",
      (call, next) =>
        Turn.use((turn) => {
          const tally = begin("ToolCall", turn)
          return next(call).pipe(
            Effect.tap(({ status }) => Effect.sync(() => status === "waiting" && (tally.ended = status))),
            Effect.onExit(ending(tally)),
            Effect.provideService(Current, tally)
          )
        }),
      OUTERMOST
    )
    .afterToolCall("fired", () => Current.useSync(fire), JUST_INSIDE)
    .around(
      ModelCall,
      "tally",
      (request, next) =>
        Turn.useSync((turn) => {
          const tally = begin("ModelCall", turn)
          return next(request).pipe(Stream.onExit(ending(tally)), Stream.provideService(Current, tally))
        }).pipe(Stream.unwrap),
      OUTERMOST
    )
    .afterLlmCall("fired", () => Current.useSync(fire), JUST_INSIDE)
    .around(
      RunModel,
      "tally",
      (input, next) => (saves.set(input.state, begin("RunModel", input)), next(input)),
      OUTERMOST
    )
    .saveState("fired", ({ state }) => fire(saves.get(state)), INNERMOST)
}

export const makeProbe = (onHandled: () => void) => {
  /** The handlers that have started and not ended. */
  const running = new Set<ToolCallInput>()
  const starts: Array<ToolCallInput & { readonly isRepeatable: boolean }> = []
  const tallies: Array<Tally> = []

  const attach = (plugin: Plugin): Plugin =>
    tallying(plugin, (tally) => tallies.push(tally)).around(
      ToolHandler,
      "starts",
      (call, next) =>
        Allowed.use((allowed) => {
          starts.push({ ...call, isRepeatable: allowed!.tool.value.isRepeatable })
          running.add(call)
          return Effect.ensuring(
            next(call),
            Effect.sync(() => (running.delete(call), onHandled()))
          )
        }),
      OUTERMOST
    )

  /** In a process that has lived to close, every model stage has ended. */
  const closed = (from: number) => {
    for (const tally of tallies.slice(from)) if (tally.stage === "RunModel") tally.ended = "ended"
  }

  const verdicts: Array<Run["verdicts"][number]> = []
  const watchGuard = ({ owner, value: guard }: Owned<Guard>, timeout: Duration.Input): Owned<Guard> => {
    const note = (given?: unknown) =>
      verdicts.push({ guard: label(owner), kind: isVerdict(given) ? given.kind : "failed" })
    return {
      owner,
      value(action) {
        const given = Result.getOrElse(
          Result.try(() => guard(action)),
          Effect.die
        )
        if (isVerdict(given)) return (note(given), given)
        return Effect.clockWith((clock) => {
          const deadline = clock.currentTimeMillisUnsafe() + Duration.toMillis(timeout)
          return Effect.onExit(
            answer(() => given),
            (exit) =>
              Effect.sync(() => {
                if (Exit.isSuccess(exit)) note(exit.value)
                // An interruption before the deadline is the turn's, and not the guard's failure.
                else if (!Exit.hasInterrupts(exit) || clock.currentTimeMillisUnsafe() >= deadline) note()
              })
          )
        })
      }
    }
  }
  const watchGuards = (agent: MountedAgent): MountedAgent => ({
    ...agent,
    guards: Record.map(
      agent.guards,
      Arr.map((guard) => watchGuard(guard, agent.limits.guardTimeout))
    )
  })
  return { starts, running, tallies, verdicts, attach, watchGuards, closed }
}
