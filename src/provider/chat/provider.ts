import type * as Redacted from "effect/Redacted"
import { bearer } from "../http/Endpoint.ts"
import * as httpModel from "../http/httpModel.ts"
import type { ApiKey, Provider, ProviderOptions, Vendor } from "../Provider.ts"
import type { Addressee } from "../wire/Protocol.ts"
import { type Dialect, guess } from "./Dialect.ts"
import { chatCompletions } from "./encoder.ts"

/** The options of `ChatCompletions.layer`, and of the providers that speak that protocol. */
export interface Options<Key extends ApiKey = Redacted.Redacted> extends ProviderOptions<Key> {
  /** What is known of the server's dialect. The rest is guessed, and corrected when the server objects. */
  readonly dialect?: Partial<Dialect> | undefined
}

/** A vendor that speaks Chat Completions, as a provider with a `layer` of its own. */
export const chatProvider = (
  vendor: Vendor & Pick<Options, "dialect">,
  more?: Pick<httpModel.Server, "afterReply">
): Provider<Options<ApiKey>> => ({
  ...vendor,
  layer: (options) => {
    const protocol = (to: Addressee) =>
      chatCompletions(to, { ...guess(to.model), ...vendor.dialect, ...options.dialect })
    return httpModel.layer(vendor, { authorize: bearer, protocol, ...more }, options)
  }
})
