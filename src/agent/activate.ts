/** Puts an agent to work on one turn. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { ModelRequest } from "../core/ModelRequest.ts"
import { ActiveAgent } from "../stage/ActiveAgent.ts"
import { emitting } from "../stage/emitting.ts"
import { ModelCall, OnSend } from "../stage/ModelCall.ts"
import { ToolCall } from "../stage/ToolCall.ts"
import { Call } from "./Call.ts"
import { loop } from "./loop.ts"
import type { Running } from "./Mounted.ts"
import { Allowed, callFromCode, toolHandler, toolPath } from "./toolPath.ts"

/** It is charged to the budget, but it is not the step's call, whose request the loop is recording. */
const callFromPlugin = ({ agent, meter }: Running, request: ModelRequest) =>
  Stream.unwrap(Effect.suspend(() => Effect.map(meter.checkCall(), () => agent.callModel(request)))).pipe(
    Stream.tap((event) => Effect.sync(() => event.kind === "reply" && meter.charge(request, event))),
    Stream.provideService(OnSend, constVoid)
  )

/** The services behind the default stages. They replace those of a parent turn. */
export const activate = (running: Running): Context.Context<never> => {
  // Two loops on one tape would each answer the other's calls.
  const oneLoop = Semaphore.makeUnsafe(1)
  const active: ActiveAgent = {
    model: running.agent.model,
    retry: running.agent.retry,
    retried: running.agent.metrics.retried,
    loop: (input) => emitting((emit) => oneLoop.withPermit(loop(running, input, emit))),
    toolPath: (call) => toolPath(running, call),
    toolHandler
  }
  return Context.make(ActiveAgent, active).pipe(
    Context.add(ToolCall, (call) => callFromCode(running, call)),
    Context.add(ModelCall, (request) => callFromPlugin(running, request)),
    Context.add(Call, undefined),
    Context.add(Allowed, undefined)
  )
}
