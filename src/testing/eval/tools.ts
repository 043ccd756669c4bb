/** Where an eval's tool calls end: in a fake, in the real handler, or in the case's recording. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { covers } from "../../agent/MountedAgent.ts"
import { type Handler, mountTool } from "../../agent/tools/MountedTool.ts"
import type { ToolResult } from "../../agent/tools/results.ts"
import { Allowed, RunPrecheck, ToolCall, ToolHandler } from "../../agent/tools/ToolCall.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import { asItem } from "../../session/Inbox.ts"
import { DispatchOutbound } from "../../stage/outbound.ts"
import { ResolveSession } from "../../stage/inbound.ts"
import { rootTurn, Turn, type TurnFields } from "../../stage/Turn.ts"
import type { TapeStore } from "../../tape/TapeStore.ts"
import { INNERMOST, OUTERMOST } from "../Recorded.ts"
import type { Tally } from "../Run.ts"
import { tallying } from "../simulation/probe.ts"
import type { RecordedResult } from "./cases.ts"
import { startsIn } from "./tapes.ts"

export const UNRECORDED = "This call has no recorded result, so the tool did not run."

export interface Tools {
  readonly real: ReadonlyArray<string>
  readonly fakes: ReadonlyMap<string, Handler>
  /** The recording of each run that is under way, by its session. */
  readonly recordings: Map<string, ReadonlyArray<RecordedResult>>
  /** The tallies that are not on a tape yet, by session. */
  readonly tallies: Map<string, Array<Tally>>
}

const isObject = (data: Schema.Json): data is Schema.JsonObject => Predicate.isObject(data)

/**
 * A router leaves alone any work that came through a channel which it does not have. Without this mark, a router that
 * serves every namespace would fire a run's timers, and answer them with the deployed agent and its real tools.
 */
const hiddenFromRouters = (store: TapeStore["Service"]): TapeStore["Service"] => {
  const marked = (data: Schema.Json): Schema.Json => {
    if (!isObject(data)) return data
    if (Option.isSome(asItem(data))) return { ...data, via: "capstan-eval" }
    // A timer holds the message that it is to send.
    return data.message === undefined ? data : { ...data, message: marked(data.message) }
  }
  return { ...store, enqueue: (tape, { key, data }) => store.enqueue(tape, { key, data: marked(data) }) }
}

/** Every agent of an eval has this, children too. */
export const evalPlugin = ({ real, fakes, recordings, tallies }: Tools) => {
  const isReal = (name: string) => !fakes.has(name) && real.some((pattern) => covers(pattern, name))
  const served = new Map<string, ToolResult>()

  /** A call that is made again gets the next such result, or the last. The count is the tape's, so it survives a kill. */
  const recall = (turn: TurnFields, id: string, name: string, json: unknown): ToolResult => {
    const isAlike = (each: Pick<RecordedResult, "name" | "arguments">) =>
      each.name === name && isDeepStrictEqual(each.arguments, json)
    const alike = recordings.get(rootTurn(turn).session)?.filter(isAlike) ?? []
    const nth = [...startsIn(turn.tape.entries).values()].filter(isAlike).findIndex(({ callId }) => callId === id)
    const found = alike[nth] ?? alike.at(-1)
    return found ? { status: found.status ?? "ok", content: found.content } : { status: "error", content: UNRECORDED }
  }

  return (
    tallying(Plugin.make("capstan-eval"), (tally, session) =>
      tallies.set(session, [...(tallies.get(session) ?? []), tally])
    )
      .aroundStore("unrouted", Effect.map(hiddenFromRouters), OUTERMOST)
      .around(ResolveSession, "own", () => Turn.useSync(({ session }) => session), OUTERMOST)
      .around(DispatchOutbound, "unsent", () => Effect.void, OUTERMOST)
      // A precheck looks at the real world.
      .around(
        ToolCall,
        "precheck",
        (call, next) =>
          isReal(call.name) ? next(call) : Effect.provideService(next(call), RunPrecheck, () => Effect.undefined),
        INNERMOST
      )
      .around(
        ToolHandler,
        "answer",
        (call, next) =>
          Effect.gen(function* () {
            const { tool, args } = (yield* Allowed)!
            const fake = fakes.get(call.name)
            if (fake !== undefined) return yield* mountTool(tool.value.tool, fake).run(call.id, args.value)
            // A control tool only steers the loop, or starts a child whose calls come here too.
            if (tool.value.isControl || isReal(call.name)) return yield* next(call)
            return served.set(call.id, recall(yield* Turn, call.id, call.name, args.json)).get(call.id)!
          }),
        OUTERMOST
      )
      // A recorded result has been through the transforms already.
      .toolResultTransform("recorded", (result, { id }) => served.get(id) ?? result, INNERMOST)
  )
}
