/** Settles the provider, the model and the base URL. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Ask } from "../../plugin/Ask.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Providers from "../../provider/named.ts"
import { partsOf, shownUrl } from "../model/key.ts"

export interface Picked {
  readonly model: string | undefined
  /** With none, it is the provider's own. */
  readonly baseUrl: string | undefined
}

/** What is `given` is not asked about. What is `saved` is the default. */
export const pickModel = Effect.fnUntraced(function* (ask: Ask, set: PluginSet, given: Picked, saved: Picked) {
  const usual = partsOf(saved.model ?? Option.getOrUndefined(yield* Providers.detect)?.model ?? "openai")
  const names = [...Providers.names, ...set.on(surfaces.provider).map(({ name }) => name)]
  const spelt = (name: string) => names.find((each) => each.toLowerCase() === name.toLowerCase()) ?? name
  const named = partsOf(given.model ?? (yield* ask.choice("Provider", [spelt(usual.provider), ...names])))
  const provider = spelt(named.provider)
  const { stock } = named

  // Another provider's key is not sent to the server that was saved for the last one.
  const isSame = saved.model === undefined || provider === spelt(usual.provider)
  const usualId =
    (isSame && saved.model !== undefined && usual.id) || (provider === "demo" ? "echo" : stock?.defaultModel)
  // A default would be on the line already, and what is typed would be added to it.
  const question = usualId ? `Model (blank for ${usualId})` : "Model"
  const model = `${provider}:${named.id || ((yield* ask.text(question)) ?? usualId ?? "")}`
  if (given.baseUrl !== undefined || provider === "demo") return { model, baseUrl: given.baseUrl }

  const kept = isSame ? saved.baseUrl : undefined
  const shown = kept && shownUrl(kept).trim()
  const typed = yield* ask.text(`Base URL (blank for ${stock?.baseUrl ?? "the provider's own"})`, shown)
  return { model, baseUrl: typed === shown ? kept : typed }
})
