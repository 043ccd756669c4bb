/** An agent has its stages twice: plain, and with spans. A turn takes one or the other, so the plain ones pay nothing. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Record from "effect/Record"
import * as References from "effect/References"
import type * as Stream from "effect/Stream"
import * as Tracer from "effect/Tracer"
import { type Guard, isVerdict } from "../../agent/Guard.ts"
import type { CallTool, Mounted } from "../../agent/Mounted.ts"
import { answer } from "../../core/Answer.ts"
import { compose, type Link } from "../../stage/compose.ts"
import type { AnyStage } from "../../stage/define.ts"
import { streamFlow } from "../../stage/Flow.ts"
import { Model } from "../../stage/Model.ts"
import { ModelCall } from "../../stage/ModelCall.ts"
import { label, type Owned, type Owner } from "../../stage/Owner.ts"
import { ToolCall } from "../../stage/ToolCall.ts"
import type { ForSession } from "../packs.ts"
import { traceModel, traceTool } from "./genAi.ts"
import { type About, spanEffect, spanStream } from "./span.ts"

/** What a turn is given of its agent. */
export interface Kit {
  readonly mounted: Mounted
  readonly forSession: ForSession
  /** Its model and its stages. */
  readonly services: Context.Context<never>
}

/** Whether the caller, or else the host, has a tracer. Effect's default keeps no span. */
export const hasTracer = (caller: Context.Context<never>, host: Context.Context<never>) => {
  const sayer = ({ key }: { readonly key: string }) => (caller.mapUnsafe.has(key) ? caller : host)
  return (
    Context.get(sayer(Tracer.Tracer), Tracer.Tracer) !== Tracer.nativeTracer &&
    Context.get(sayer(References.TracerEnabled), References.TracerEnabled)
  )
}

const whose = (owner?: Owner) => ({ "capstan.plugin": owner?.plugin, "capstan.contribution": owner?.name })

/** `flow` refuses whatever is not the Effect or the Stream that its stage gives, which makes the casts sound. */
const spanned = ({ "~stage": { flow } }: AnyStage, about: About, start: () => unknown) => {
  const work = flow(start, identity, identity)
  return flow === streamFlow
    ? spanStream(about, () => work as Stream.Stream<unknown>)
    : spanEffect(about, () => work as Effect.Effect<unknown>)
}

/** `compose`, with a span around the stage and one around each link. */
export const composeTraced: typeof compose = (stage, base, links, provider) => {
  const about = (name: string, owner?: Owner): About => ({
    name,
    attributes: { "capstan.stage": stage.stageName, ...whose(owner) },
    isInner: true
  })
  const traced = links.map((link): Link => {
    const own = about(`${stage.stageName} ${label(link.owner)}`, link.owner)
    return { ...link, run: (input, next, stop) => spanned(stage, own, () => link.run(input, next, stop)) }
  })
  const run = compose(stage, base, traced, provider)
  const whole = about(stage.stageName, provider)
  return (input) => spanned(stage, whole, () => run(input))
}

const traceGuard = ({ owner, value: guard }: Owned<Guard>): Owned<Guard> => ({
  owner,
  value: (action) =>
    spanEffect({ name: `guard ${label(owner)}`, attributes: whose(owner), isInner: true }, (open) =>
      Effect.tap(
        answer(() => guard(action)),
        (verdict) => Effect.sync(() => isVerdict(verdict) && open.note({ "capstan.verdict": verdict.kind }))
      )
    )
})

/** `stages` are those that `composeTraced` made. */
export const traced = ({ forSession, mounted }: Kit, stages: Context.Context<ToolCall | ModelCall>): Kit => {
  const spans = {
    model: traceModel(mounted.model),
    guards: Record.map(mounted.guards, (guards) => guards.map(traceGuard)),
    // These have the types of the plain ones.
    callTool: Context.get(stages, ToolCall) as CallTool,
    callModel: Context.get(stages, ModelCall) as Mounted["callModel"],
    traceTool
  }
  return {
    mounted: { ...mounted, ...spans },
    forSession: (id) => Effect.map(forSession(id), (agent) => ({ ...agent, ...spans })),
    services: Context.add(stages, Model, spans.model)
  }
}
