import { type Authorize, bearer } from "../http/Endpoint.ts"
import * as httpModel from "../http/httpModel.ts"
import type { ApiKey, Provider, ProviderOptions, Vendor } from "../Provider.ts"
import { responses } from "./encoder.ts"

/** A vendor that speaks Responses, as a provider with a `layer` of its own. */
export const responsesProvider = (
  vendor: Vendor,
  authorize: Authorize = bearer
): Provider<ProviderOptions<ApiKey>> => ({
  ...vendor,
  layer: (options) => httpModel.layer(vendor, { authorize, protocol: responses }, options)
})
