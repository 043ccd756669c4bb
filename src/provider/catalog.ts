/** Context windows and list prices, from `@pydantic/genai-prices`. It is loaded on first use, and never fetches. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Usage } from "../core/Usage.ts"
import type { ModelFacts } from "../stage/Model.ts"

/** The providers that the catalogue knows by another name. */
const RENAMED: Readonly<Record<string, string>> = { responses: "openai", gemini: "google", xai: "x-ai" }

const OWN_MODELS: Readonly<Record<string, RegExp>> = { openai: /^(gpt-\d|o\d|chat|codex)/i, anthropic: /^claude/i }

const load = Effect.promise(() => import("@pydantic/genai-prices"))

/** What is known of one model. */
export interface Listing extends ModelFacts {
  readonly costOf: (usage: Usage) => Effect.Effect<number | undefined>
}

const unlisted: Listing = { costOf: () => Effect.undefined }

const find = Effect.fnUntraced(function* (provider: string, model: string, baseUrl: string) {
  const named = RENAMED[provider] ?? provider
  // A model on this machine has no price, so there is no need to spend time on loading the catalogue.
  if (named === "ollama" || (!baseUrl.startsWith("https:") && OWN_MODELS[named]?.test(model) === false)) return unlisted
  const { calcPrice, findProvider } = yield* load
  const providerId = findProvider({ providerApiUrl: baseUrl })?.id ?? named
  const listed = calcPrice({}, model, { providerId })
  if (listed === null) return unlisted
  const costOf = ({ inputTokens, outputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 }: Usage) =>
    Effect.map(Clock.currentTimeMillis, (now) => {
      if (inputTokens === null || outputTokens === null) return undefined
      const usage = {
        input_tokens: Math.max(inputTokens, cacheReadTokens + cacheWriteTokens),
        output_tokens: outputTokens,
        cache_read_tokens: cacheReadTokens,
        cache_write_tokens: cacheWriteTokens
      }
      return calcPrice(usage, model, { providerId, timestamp: new Date(now) })?.total_price
    })
  return { contextTokens: listed.model.context_window, hasPrice: true, costOf } satisfies Listing
})

/** Looks a model up, once, at the host that `baseUrl` names. An unknown host is taken to charge as the provider does. */
export const lookUp = (provider: string, model: string, baseUrl = ""): Effect.Effect<Listing> => {
  let known: Effect.Effect<Listing> | undefined
  return Effect.suspend(
    () => known ?? Effect.flatMap(find(provider, model, baseUrl), (listing) => (known = Effect.succeed(listing)))
  )
}
