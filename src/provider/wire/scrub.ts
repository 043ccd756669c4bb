/** Removes a key that a model echoes from its reply, and from the deltas on the way, however they split it. */
import * as Effect from "effect/Effect"
import { ProviderError } from "../../core/Errors.ts"
import type { AssistantMessage } from "../../core/Message.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import type { Emit } from "./attempt.ts"
import { concealer } from "./secrets.ts"

type Content = AssistantMessage["content"]

/** Scrubs one reply. Send its deltas through `emit`, and then its content through `finish`. */
export type Scrub = (emit: Emit) => {
  readonly emit: Emit
  readonly finish: (content: Content) => Effect.Effect<Content, ProviderError>
}

/** A reply may well hold a placeholder, such as "ollama" or llama.cpp's "sk-no-key-required". */
const isRealKey = (key: string) => key.length >= 16 && !key.includes("no-key")

/** A tool must not run with arguments that were changed, and the key must not reach a tool or the tape. */
const keyInCall = (tool: string) =>
  new ProviderError({
    reason: "invalid-request",
    message: `The model put the API key in its call to "${tool}", so that call was not made.`
  })

export const scrubber = (secrets: ReadonlyArray<string>): Scrub => {
  const keys = secrets.filter(isRealKey)
  if (keys.length === 0) return (emit) => ({ emit, finish: Effect.succeed })
  const conceal = concealer(keys)

  /** Where the end of a text starts to look like the beginning of a key. */
  const unsafeFrom = (text: string) => {
    let from = text.length
    for (const key of keys) {
      let at = text.indexOf(key[0]!, text.length - key.length)
      while (at >= 0 && !key.startsWith(text.slice(at))) at = text.indexOf(key[0]!, at + 1)
      if (at >= 0) from = Math.min(from, at)
    }
    return from
  }

  const scrubPart = (part: Content[number]): Content[number] => {
    if (part.type === "tool_call") return part
    const text = conceal(part.text)
    if (text === part.text) return part
    // A signature would not fit the changed reasoning.
    return part.type === "text" ? { ...part, text } : { type: "reasoning", text }
  }

  return (emit) => {
    let held: DeltaEvent = { kind: "text", delta: "" }
    return {
      emit: (deltas) => {
        const safe: Array<DeltaEvent> = []
        for (const { kind, delta } of deltas) {
          if (held.kind !== kind && held.delta !== "") safe.push(held)
          const text = conceal(held.kind === kind ? held.delta + delta : delta)
          const from = unsafeFrom(text)
          if (from > 0) safe.push({ kind, delta: text.slice(0, from) })
          held = { kind, delta: text.slice(from) }
        }
        if (safe.length > 0) emit(safe)
      },
      finish: (content) => {
        if (held.delta !== "") emit([held])
        const leak = content
          .filter((part) => part.type === "tool_call")
          .find((call) => conceal(call.arguments) !== call.arguments)
        return leak === undefined ? Effect.succeed(content.map(scrubPart)) : Effect.fail(keyInCall(leak.name))
      }
    }
  }
}
