/** Has the tape name the middleware that changes, or answers in place of, what a stage was to give. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import { isDeepStrictEqual } from "node:util"
import { Attempt } from "../agent/Attempt.ts"
import type { RunModelInput } from "../agent/loop.ts"
import { RunModel } from "../agent/RunModel.ts"
import { SteerPrompt } from "../agent/steering.ts"
import { authorsOf, Call } from "../agent/tools/Call.ts"
import { noteReplacement, type PathResult } from "../agent/tools/results.ts"
import { ToolCall, ToolHandler } from "../agent/tools/ToolCall.ts"
import * as Envelope from "../core/Envelope.ts"
import type { Content } from "../core/Message.ts"
import { creditingInput, creditingOutput, creditingReply, creditingSystem } from "../stage/attribution.ts"
import { type AnyStage, asEffect, type Link } from "../stage/middleware.ts"
import { ModelCall } from "../stage/ModelCall.ts"
import type { Services } from "../stage/pluginScope.ts"
import { BuildContext, BuildPrompt, type BuildPromptInput, SystemPrompt } from "../stage/prompt.ts"

type ToolLink = Link<unknown, Effect.Effect<PathResult>>

/** A link of `ToolCall` that passes nothing on has `stopped` the call. In `ToolHandler`, the call has started already. */
const creditingResult = (link: ToolLink, by: string, canStop: boolean): ToolLink => ({
  ...link,
  run(input, next, stop, services) {
    const progress = Context.get(services, Call)?.progress ?? {}
    let wasPassedOn = false
    let given: PathResult | undefined
    const passOn = (changed: unknown) => {
      wasPassedOn = true
      progress.replacedBy = undefined
      return Effect.map(next(changed), (result) => (given = result))
    }
    return Effect.map(link.run(input, passOn, stop, services), (result) => {
      if (canStop && !wasPassedOn) progress.stopped = { answeredBy: by, rewrittenBy: authorsOf(input) }
      else noteReplacement(progress, by, given, result)
      return result
    })
  }
})

/** An empty prompt stands for the envelope's content. */
const notePrompt = (services: Services, by: string, prompt: Content | undefined) => {
  const { loop, turn } = Context.get(services, Attempt)
  const steer = Context.get(services, SteerPrompt)
  const [noted, original] = [steer ?? loop, steer?.original ?? Envelope.content(turn.envelope)]
  const [was, content] = [noted.replacedPrompt, prompt?.length ? prompt : original]
  if (isDeepStrictEqual(content, original)) noted.replacedPrompt = undefined
  else if (!isDeepStrictEqual(content, was?.content))
    noted.replacedPrompt = { content, by: [...new Set([...(was?.by ?? []), by])] }
}

const creditingPrompt = (link: Link<BuildPromptInput, Effect.Effect<Content>>, by: string): typeof link => ({
  ...link,
  run(input, next, stop, services) {
    const passOn = (changed: BuildPromptInput) => {
      if (changed.envelope !== input.envelope) notePrompt(services, by, Envelope.content(changed.envelope))
      return next(changed)
    }
    return Effect.map(link.run(input, passOn, stop, services), (prompt) => (notePrompt(services, by, prompt), prompt))
  }
})

const creditingTurn = (link: Link<RunModelInput, Stream.Stream<unknown>>, by: string): typeof link => ({
  ...link,
  run(input, next, stop, services) {
    const { loop } = Context.get(services, Attempt)
    loop.answeredBy = by
    const passOn = (changed: RunModelInput) => {
      loop.answeredBy = undefined
      if (changed.prompt !== input.prompt) notePrompt(services, by, changed.prompt)
      return next(changed)
    }
    return link.run(input, passOn, stop, services)
  }
})

/** The link, crediting `by` with whatever it does that the tape records. */
export const credited = (stage: AnyStage, link: Link, by: string): Link => {
  // A link has the types of its stage, which are erased here.
  const [ofStreams, ofEffects] = [link, { ...link, run: (...all) => asEffect(link.run(...all)) } satisfies Link] as [
    never,
    never
  ]
  if (stage === BuildPrompt) return creditingPrompt(ofEffects, by)
  if (stage === RunModel) return creditingTurn(ofStreams, by)
  if (stage === SystemPrompt) return creditingSystem(ofEffects, by)
  if (stage === BuildContext) return creditingOutput(ofEffects, by)
  if (stage === ModelCall) return link.isAfter ? link : creditingInput(creditingReply(ofStreams, by), by)
  if (stage === ToolCall) return creditingInput(creditingResult(ofEffects, by, !link.isAfter), by)
  return stage === ToolHandler ? creditingResult(ofEffects, by, false) : link
}
