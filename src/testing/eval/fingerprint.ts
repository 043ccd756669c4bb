/** What decides whether a stored session can stand for a run. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { hash } from "node:crypto"
import type * as Agent from "../../agent/Agent.ts"
import type { MountedAgent } from "../../agent/MountedAgent.ts"
import type { AnyPlugin, Contribution } from "../../plugin/Contribution.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import { Wiring } from "../../plugin/Wiring.ts"
import { gather } from "../../runtime/activation.ts"
import { open, type Options } from "../../runtime/open.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { BeforeProvider, currentModel, type ModelService } from "../../stage/Model.ts"
import { ModelCall } from "../../stage/ModelCall.ts"
import { SaveState } from "../../stage/state.ts"
import * as MemoryTapeStore from "../../tape/MemoryTapeStore.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { INNERMOST, OUTERMOST } from "../Recorded.ts"
import { clockAt } from "../replay/time.ts"
import { seeded } from "../explore/seeded.ts"
import { evalPlugin } from "./tools.ts"

/** A function counts by its source. */
export const digestOf = (value: unknown) =>
  hash(
    "sha256",
    JSON.stringify(value, (_, each) => (Predicate.isFunction(each) || Predicate.isBigInt(each) ? String(each) : each))
  ).slice(0, 12)

export const aboutModel = ({ id, settings, fallbacks = [] }: ModelService) => [
  id,
  settings,
  fallbacks.map((each) => each.id)
]

/** The functions that a plugin gave as values, such as a guard, a hook or a tool's handler. */
const codeOf = ({ acquire }: Contribution) => {
  const value = Exit.isExit(acquire) && Exit.isSuccess(acquire) ? acquire.value : undefined
  return (Predicate.isObject(value) ? Object.values(value) : [value]).filter(Predicate.isFunction)
}

/**
 * Describes a runtime's agents, and the first request that it would send. Only a request shows the prompts that hooks
 * and files give, so one turn is begun on a store in memory, at a fixed time, and is stopped before any model is called.
 */
export const describeRuntime = Effect.fnUntraced(function* (options: Options<Agent.Any, AnyPlugin>, namespace: string) {
  const seen: Array<unknown> = []
  const onMount = (agent: MountedAgent) => {
    seen.push([agent.name, agent.identity, aboutModel(agent.model), agent.limits, agent.budget])
    return agent
  }
  const stopping = Plugin.make("capstan-fingerprint")
    .around(SaveState, "skip", () => Effect.void, OUTERMOST)
    .around(
      ModelCall,
      "stop",
      (request) =>
        Stream.fromEffect(
          Effect.flatMap(currentModel, (model) => (seen.push(request, aboutModel(model)), Effect.interrupt))
        ),
      INNERMOST
    )
  const plugins = [stopping, evalPlugin({ real: [], fakes: new Map(), recordings: new Map(), tallies: new Map() })]
  const apart = (yield* seeded(0)).pipe(
    Context.add(TapeStore, yield* MemoryTapeStore.make),
    Context.add(
      Clock.Clock,
      clockAt(() => 0)
    ),
    Context.add(BeforeProvider, Effect.interrupt),
    Context.add(Layer.CurrentMemoMap, Layer.makeMemoMapUnsafe())
  )
  const opened = yield* Effect.provideContext(open(options, { overrides: { plugins, onMount } }), apart)
  const turn = Context.get(opened, AgentRuntime).processInbound({ content: "Hello", session: "probe" }, { namespace })
  yield* Effect.exit(Effect.provideContext(turn, apart))
  const { set } = yield* gather(options.agents ?? [], [options.plugins ?? []].flat(), options.everyAgent ?? [], options)
  return [seen, Context.get(opened, Wiring)().agents, set.contributions.flatMap(codeOf)]
}, Effect.scoped)
