import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { ConfigurationError } from "../../core/Errors.ts"
import { type Authorize, bearer } from "../http/Endpoint.ts"
import type { ApiKey, Provider, ProviderOptions, Vendor } from "../Provider.ts"
import { responsesProvider } from "../responses/provider.ts"
import { findKey } from "../wire/secrets.ts"

const vendor: Vendor = {
  name: "azure",
  baseUrl: "https://RESOURCE.openai.azure.com/openai/v1",
  keyVariables: ["AZURE_OPENAI_API_KEY", "AZURE_API_KEY"],
  defaultModel: "gpt-6-luna"
}

/** A token from Entra ID is a JWT, and Azure refuses one as an `api-key`. */
const authorize: Authorize = (key) => ({ ...bearer(key), ...(key && !key.includes(".") && { "api-key": key }) })

/** The portal gives an endpoint with no path. */
const withPath = (endpoint: string) => endpoint.trim().replace(/^(https?:\/\/[^/?]+)(\/openai)?\/?$/i, "$1/openai/v1")

const findEndpoint = Effect.flatMap(findKey(["AZURE_OPENAI_ENDPOINT"]), (found) => {
  const message = `Azure needs your resource's address. Set AZURE_OPENAI_ENDPOINT or the base URL, as in ${vendor.baseUrl}.`
  return found ? Effect.succeed(Redacted.value(found.key)) : Effect.fail(new ConfigurationError({ message }))
})

/**
 * The provider for Azure OpenAI. In `Azure.layer`, `model` is the deployment's name, and `baseUrl` defaults to
 * `AZURE_OPENAI_ENDPOINT`.
 */
export const Azure: Provider<ProviderOptions<ApiKey>> = {
  ...vendor,
  layer: (options) =>
    Layer.unwrap(
      Effect.map(options.baseUrl === undefined ? findEndpoint : Effect.succeed(options.baseUrl), (endpoint) =>
        responsesProvider(vendor, authorize).layer({ ...options, baseUrl: withPath(endpoint) })
      )
    )
}
