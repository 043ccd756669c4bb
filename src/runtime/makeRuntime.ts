/** The `AgentRuntime` service. Every turn that it starts goes through `Sessions`. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { checkBudget } from "../agent/budget/Budget.ts"
import type { Envelope } from "../core/Envelope.ts"
import { InvalidInput, type TurnError } from "../core/Errors.ts"
import { mergeModelOptions } from "../core/ModelOptions.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { streamed } from "../session/ending.ts"
import { Sessions, type TakeOptions } from "../session/Sessions.ts"
import { AgentRuntime, type InboundOptions, type ResumeOptions } from "../stage/AgentRuntime.ts"
import { callOrFail } from "../stage/Owner.ts"
import type { Services } from "../stage/pluginScope.ts"
import { namespaceOr } from "../stage/Turn.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { on } from "./Acquired.ts"
import { pickAgent } from "./Ready.ts"
import type { Opened } from "./turn/startAttempt.ts"

const tapeOf = ({ namespace, session }: ResumeOptions) =>
  Effect.map(namespaceOr(namespace), (named): TapeId => ({ namespace: named, session }))

const streaming = (
  include: TakeOptions["include"],
  take: (how: TakeOptions) => Effect.Effect<TurnResult, TurnError>
) => {
  const unknown = include?.find((kind) => kind !== "progress" && kind !== "child")
  if (unknown === undefined) return streamed((emit) => take({ emit, include }))
  const message = `A stream cannot include "${String(unknown)}". It can include "progress", "child" and, from an agent, "partial".`
  return Stream.fail(new InvalidInput({ message }))
}

export const makeRuntime = ({ agents, acquired, exported, scope }: Opened, sessions: Sessions["Service"]) => {
  const take = (
    envelope: Envelope,
    { agent, namespace, caller, key, budget }: InboundOptions = {},
    how: TakeOptions = {}
  ) =>
    Effect.flatMap(checkBudget(budget), (bounds) =>
      sessions.take({ kind: "inbound", envelope, agent, namespace, caller, key, bounds }, how)
    )
  const resume = (where: ResumeOptions, how: TakeOptions = {}) =>
    Effect.flatMap(tapeOf(where), (id) => sessions.take({ kind: "resume", ...id }, how))

  return AgentRuntime.of({
    processInbound: (envelope, options) => take(envelope, options),
    stream: (envelope, options) => streaming(options?.include, (how) => take(envelope, options, how)),
    resume: (where) => resume(where),
    resumeStream: (where) => streaming(where.include, (how) => resume(where, how)),
    compact: (where) => Effect.flatMap(tapeOf(where), sessions.compact),
    contributions: (surface, agent) =>
      Effect.map(
        agent === undefined ? Effect.succeed({ active: acquired }) : pickAgent(agents, agent, true),
        ({ active }) =>
          on(surface, active).map(({ owner: { plugin, name }, given }) => ({ plugin, name, value: given }))
      ),
    modelOptions: (query = {}) =>
      Effect.forEach(on(surfaces.modelOptions, acquired), ({ owner, value }) =>
        callOrFail("modelOptions", owner, () => value(query))
      ).pipe(
        Effect.map((all) => mergeModelOptions(all.filter(Predicate.isNotNullish))),
        Effect.updateContext((caller: Services) => scope(caller))
      ),
    "~services": Context.add(exported, Sessions, sessions)
  })
}
