/** Classifies the failures of an `effect/ai` model. */
import * as AiError from "effect/ai/AiError"
import * as Duration from "effect/Duration"
import { describe, ProviderError, type ProviderReason } from "../../core/Errors.ts"
import { classify, complaintOf, waitIn } from "../wire/classify.ts"
import { quotable } from "../wire/secrets.ts"

const reasons: Partial<Record<AiError.AiErrorReason["_tag"], ProviderReason>> = {
  AuthenticationError: "authentication",
  QuotaExhaustedError: "quota",
  RateLimitError: "rate-limit"
}

const statusOf = ({ reason }: AiError.AiError) => ("http" in reason ? reason.http?.response?.status : undefined)

/** `effect/ai` has no reason for a context overflow, so that is read from the provider's words. */
const reasonOf = (error: AiError.AiError): ProviderReason => {
  const { _tag, isRetryable, message } = error.reason
  if (_tag === "NetworkError" && isRetryable) return "network"
  return reasons[_tag] ?? classify(statusOf(error) ?? (isRetryable ? 500 : 400), { codes: "", message })
}

/** `error` is what the stream failed with, or what an error part held. */
export const failureOf = (id: string, conceal: (text: string) => string, error: unknown): ProviderError => {
  const line = (text: string) => `${id}: ${quotable(conceal(text))}`
  if (!AiError.isAiError(error)) {
    const complaint = complaintOf(error)
    const said = complaint.message || describe(error)
    return new ProviderError({
      reason: classify(complaint.status, { ...complaint, message: said }),
      message: line(said)
    })
  }
  return new ProviderError({
    reason: reasonOf(error),
    message: line(error.reason.message),
    status: statusOf(error),
    retryAfterMs: error.retryAfter ? Duration.toMillis(error.retryAfter) : waitIn(error.reason.message)
  })
}
