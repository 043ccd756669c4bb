/** Changes each request on its way to the model. */
import { Plugin } from "effect-capstan"

const CAP = 512

export default Plugin.make("token-cap").beforeLlmCall("cap", (request) => ({
  ...request,
  maxTokens: Math.min(request.maxTokens ?? CAP, CAP)
}))
