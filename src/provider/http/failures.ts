/** Each way that an attempt fails, as one line that names the model, the cause and the remedy. */
import { ProviderError, type ProviderReason } from "../../core/Errors.ts"
import { parseJson } from "../../core/data/json.ts"
import { classify, type Complaint, complaintOf, isBadGeneration, waitIn } from "../wire/classify.ts"
import type { Endpoint } from "./Endpoint.ts"
import { STALE } from "./Transport.ts"

const BASE_ADVICE = "Check the base URL, which includes the version segment (such as /v1)."

const summaries: Record<ProviderReason, string> = {
  authentication: "authentication failed",
  "invalid-request": "the request was refused",
  "context-overflow": "the conversation is too long for the model",
  quota: "the account is out of credit",
  "rate-limit": "rate limited",
  server: "the server failed",
  network: "the connection failed",
  timeout: "the server timed out",
  incomplete: "the reply is incomplete"
}

/** What a body says. Of a web page, that is its title. */
const readBody = (body: string): Complaint => {
  const text = body.trim()
  if (!text.startsWith("<")) {
    const complaint = complaintOf(parseJson(text))
    return complaint.message === "" ? { ...complaint, message: text } : complaint
  }
  const title = /<title>([^<]*)</i.exec(text)?.[1]
  return { message: title ? `an HTML page titled "${title.trim()}"` : "an HTML page", codes: "", status: undefined }
}

const sentence = (text: string) => (/[.!?…]$/.test(text) ? text : `${text}.`)

export const failuresOf = (id: string, address: string, { keyAdvice, quote }: Endpoint) => {
  const fail = (
    reason: ProviderReason,
    text: string,
    more?: Pick<ProviderError, "status" | "retryAfterMs" | "retryable">
  ) => new ProviderError({ reason, message: `${id}: ${text}`, ...more })

  const advice = (reason: ProviderReason, status: number | undefined, { codes, message }: Complaint) => {
    if (reason === "authentication") return ` ${keyAdvice}`
    if (status === 407) return " Check the user and password in HTTPS_PROXY or HTTP_PROXY."
    if (reason !== "invalid-request") return ""
    const aboutModel = /model_not_found|(invalid|unknown|valid) model|model.{0,120}(not found|not exist)/i
    if (aboutModel.test(`${codes} ${message}`) || (status === 404 && /model/i.test(message))) {
      return " Check the model's name."
    }
    return status === 404 || status === 405 ? ` The request went to ${address}. ${BASE_ADVICE}` : ""
  }

  const complained = (complaint: Complaint, status: number | undefined, retryAfterMs?: number) => {
    const reason = classify(status, complaint)
    const said = quote(complaint.message)
    const summary = `${summaries[reason]}${status === undefined ? "" : ` (HTTP ${status})`}`
    const text = sentence(said === "" ? summary : `${summary}: ${said}`) + advice(reason, status, complaint)
    return fail(reason, text, { status, retryAfterMs, ...(isBadGeneration(complaint) && { retryable: true }) })
  }

  return {
    unreachable: (cause: string) =>
      cause === STALE
        ? fail("network", `${STALE}.`, { retryAfterMs: 0 })
        : fail(
            "network",
            `could not reach ${address} (${quote(cause)}). Check the base URL, and that the server is up.`
          ),
    redirected: (location: string) => {
      const to = URL.canParse(location, address) ? new URL(location, address) : undefined
      const where = to === undefined || location === "" ? "" : ` to ${quote(to.origin + to.pathname)}`
      const text = `${address} redirects${where}. Redirects are not followed: correct the base URL.`
      return fail("invalid-request", text)
    },
    refused: (status: number, body: string, retryAfterMs: number | undefined) =>
      complained(readBody(body), status, retryAfterMs ?? waitIn(body)),
    /** An error that came inside a successful response. */
    reported: (error: unknown) => {
      const complaint = complaintOf(error)
      return complained(complaint, complaint.status, waitIn(complaint.message))
    },
    notAReply: (body: string) =>
      fail(
        "invalid-request",
        `${address} did not send a model's reply, but ${sentence(quote(readBody(body).message))} ${BASE_ADVICE}`
      ),
    tooLarge: (mebibytes: number) => fail("invalid-request", `the response is over ${mebibytes} MiB. Set maxTokens.`),
    incomplete: (cause: string) => fail("incomplete", `${summaries.incomplete}: ${sentence(quote(cause))}`)
  }
}

export type Failures = ReturnType<typeof failuresOf>
