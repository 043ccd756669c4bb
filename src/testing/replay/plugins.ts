/** Today's agents and plugins, less all that would reach the world or change a recorded value twice. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Stream from "effect/Stream"
import type * as Agent from "../../agent/Agent.ts"
import type { ReminderProvider } from "../../agent/model/reminders.ts"
import type { Policy } from "../../agent/Policy.ts"
import { RunModel } from "../../agent/RunModel.ts"
import { SteeringInbox } from "../../agent/steering.ts"
import { Approver } from "../../agent/tools/approval.ts"
import { ToolCall, ToolHandler } from "../../agent/tools/ToolCall.ts"
import type { ResultTransform } from "../../agent/tools/transforms.ts"
import { answer } from "../../core/Answer.ts"
import { Ids } from "../../core/Ids.ts"
import type { Content } from "../../core/Message.ts"
import { valueOf } from "../../plugin/acquire.ts"
import type { AnyPlugin, Contribution } from "../../plugin/Contribution.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import { assemble, isPluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { gather } from "../../runtime/activation.ts"
import type { Options } from "../../runtime/open.ts"
import { ResolveSession } from "../../stage/inbound.ts"
import { Model, type ModelService } from "../../stage/Model.ts"
import { ModelCall } from "../../stage/ModelCall.ts"
import { DispatchOutbound } from "../../stage/outbound.ts"
import { BuildContext, BuildPrompt } from "../../stage/prompt.ts"
import { SaveState } from "../../stage/state.ts"
import type { Store } from "../../tape/siblings.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { INNERMOST, OUTERMOST } from "../Recorded.ts"
import { aroundModelCall } from "./model.ts"
import { freshIds, type Player } from "./Player.ts"
import { timeIn } from "./time.ts"
import type { Tools } from "./tools.ts"

/** The attempt that is being replayed. One runtime serves them all, in order. */
export interface Playing {
  readonly id: TapeId
  /** The store as it stood before the attempt. */
  readonly store: Store
  readonly player: Player
  readonly tools: Tools
  /** The prompt that first reached the loop. */
  given?: Content
  /** Whether a reminder provider that said nothing in the recording is asked. */
  readonly asksProviders?: () => boolean
  /** The attempt has not happened yet, so its per-turn services must come from `restore`. */
  readonly isStillToCome?: boolean
}

const SKIPPED_STAGES = new Set<unknown>([ToolHandler, DispatchOutbound, ResolveSession].map((each) => each.stageName))
const SKIPPED_SERVICES = new Set([TapeStore.key, Model.key, Approver.key, SteeringInbox.key] as Array<string>)
const SKIPPED_SURFACES = new Set([
  ...[surfaces.observer, surfaces.onError, surfaces.aroundStore].map(({ name }) => name),
  ...surfaces.hookSurfaces.filter(({ hook }) => SKIPPED_STAGES.has(hook.stage.stageName)).map(({ name }) => name)
])

const isSkipped = ({ surface, name, options }: Contribution) =>
  SKIPPED_SURFACES.has(surface) ||
  (surface === surfaces.around.name && SKIPPED_STAGES.has(options.stage)) ||
  (surface === surfaces.stage.name && (SKIPPED_STAGES.has(name) || name === ModelCall.stageName)) ||
  (surface === surfaces.service.name && SKIPPED_SERVICES.has(name))

const acquireOf = (now: () => Playing, each: Contribution): Contribution["acquire"] => {
  switch (each.surface) {
    case surfaces.reminderProvider.name:
      return Effect.map(
        valueOf(surfaces.reminderProvider, each),
        (provider): ReminderProvider =>
          (input) =>
            now().player.saidBy(`${each.plugin}/${each.name}`) ??
            (now().asksProviders?.() ? provider(input) : undefined)
      )
    case surfaces.toolResultTransform.name:
      return Effect.map(
        valueOf(surfaces.toolResultTransform, each),
        (transform): ResultTransform =>
          (result, call) =>
            now().tools.isServed(call) ? result : transform(result, call)
      )
    // A call that a policy makes from code must not take the id of one that it is about to propose.
    case surfaces.policy.name:
      return Effect.map(
        valueOf(surfaces.policy, each),
        (policy): Policy =>
          (view) =>
            Effect.provideService(
              answer(() => policy(view)),
              Ids,
              freshIds
            )
      )
    default:
      return each.acquire
  }
}

/** The subject's options, for a runtime that replays. */
export const disarmed = Effect.fnUntraced(function* (subject: Options<Agent.Any, AnyPlugin>, now: () => Playing) {
  const { agents = [], plugins = [], everyAgent = [], prices, redact } = subject
  const { set, children, ...gathered } = yield* gather(
    agents,
    isPluginSet(plugins) ? [plugins] : plugins,
    everyAgent,
    subject
  )
  const acquire = (each: Contribution): Contribution["acquire"] =>
    children.has(each) ? Effect.sync(() => replacements.get(children.get(each)!)) : acquireOf(now, each)
  const kept = new Set(set.contributions.filter((each) => !isSkipped(each)))
  const found = new Map(
    [...set["~from"].found].map(([name, { plugin }]) => {
      const contributions = plugin.contributions
        .filter((each) => kept.has(each))
        .map((each) => ({ ...each, acquire: acquire(each) }))
      return [name, { name, requiredKeys: plugin.requiredKeys, perTurnKeys: plugin.perTurnKeys, contributions }]
    })
  )
  const swapped = (plugin: string | { readonly name: string }) =>
    typeof plugin === "string" ? plugin : found.get(plugin.name)!
  // The tape has only the outcome of a call's retries.
  const replacements = new Map(
    gathered.everyone.map((agent): [Agent.Any, Agent.Any] => [
      agent,
      { ...agent, plugins: agent.plugins?.map(swapped), retry: { attempts: 1 } }
    ])
  )
  const all = [...found].map(([name, plugin]) => ({ plugin, origin: set.originOf(name) }))
  return {
    plugins: (yield* assemble(all, { ...set["~from"].options, disabled: [] })).set,
    agents: gathered.agents.map((agent) => replacements.get(agent)!),
    everyAgent: everyAgent.map(swapped),
    prices,
    redact,
    everyone: gathered.everyone,
    labels: new Set(set.contributions.map(({ name, plugin }) => `${plugin}/${name}`))
  }
})

/** The middleware through which the tape answers. */
export const replaying = (model: ModelService, now: () => Playing): AnyPlugin =>
  Plugin.make("testing")
    .around(ResolveSession, "replay", () => Effect.succeed(now().id.session), OUTERMOST)
    // The tape has the prompt as it was built, and not the message that it was built from.
    .around(
      BuildPrompt,
      "replay",
      (input, next) => Effect.as(Effect.exit(next(input)), now().player.attempt.prompt!),
      OUTERMOST
    )
    .around(
      RunModel,
      "replay",
      (input, next) => {
        const isFirst = Equal.equals((now().given ??= input.prompt), input.prompt)
        return next(isFirst ? { ...input, prompt: now().player.attempt.prompt! } : input)
      },
      INNERMOST
    )
    .around(BuildContext, "replay", (input, next) => (now().player.approachCall(), next(input)), OUTERMOST)
    .around(
      ModelCall,
      "replay",
      aroundModelCall(() => now().player),
      OUTERMOST
    )
    // Middleware may have provided a real model around `next`.
    .around(ModelCall, "recorded", (request, next) => Stream.provideService(next(request), Model, model), INNERMOST)
    .around(ToolCall, "replay", (call, next) => now().tools.around(call, next), OUTERMOST)
    .around(ToolHandler, "replay", (call) => now().tools.handle(call), OUTERMOST)
    .toolResultTransform("replay", (result, call) => now().tools.asRecorded(result, call), INNERMOST)
    .around(
      SaveState,
      "replay",
      (input, next) => {
        const { player } = now()
        const saved = player.stretch.findLast((entry) => entry.kind === "state")
        if (saved !== undefined) player.now = timeIn(saved.values, saved.at)
        return next(input)
      },
      OUTERMOST
    )
    .around(DispatchOutbound, "replay", () => Effect.void, OUTERMOST)
