/** Turns what a provider says about a failure into a reason. Statuses alone mislead: vendors use them differently. */
import type { ProviderReason } from "../../core/Errors.ts"
import { count, fields, items, parse, string } from "./json.ts"

/** What an error body or event says. */
export interface Complaint {
  readonly message: string
  /** Its machine-readable words: code, type and parameter. */
  readonly codes: string
  readonly status: number | undefined
}

const statusOf = (value: unknown) => {
  const status = count(typeof value === "string" ? Number(value) : value)
  return status !== undefined && status >= 400 && status < 600 ? status : undefined
}

const wording = (value: unknown) => string(value) || (value instanceof Object ? JSON.stringify(value) : "")

/** Reads the error shapes in use: nested, flat, in a list, or wrapped by a gateway. */
export const complaintOf = (body: unknown): Complaint => {
  const outer = fields(items(body)[0] ?? body)
  const error = { ...outer, ...fields(outer.error) }
  const own = string(body) || wording(error.message) || wording(error.detail) || wording(outer.error)
  const raw = string(fields(error.metadata).raw)
  const upstream = raw === "" ? "" : complaintOf(parse(raw) ?? raw).message
  return {
    message: upstream === "" ? own : `${own}: ${upstream}`,
    codes: [error.code, error.type, error.status, error.param].map(string).join(" "),
    status: statusOf(error.status_code) ?? statusOf(error.code) ?? statusOf(error.status)
  }
}

const anyOf = (...patterns: ReadonlyArray<RegExp>) => new RegExp(patterns.map(({ source }) => source).join("|"), "i")

const overflow = anyOf(
  /context.(length|size|window).exceed|exceed.{0,60}context.(length|size|window|limit)/,
  /(maximum|max|model's) (context|prompt) (length|size|window)|(greater|longer) than the context/,
  /(prompt|input|request|conversation) (is )?too (long|large)|request_too_large/,
  /(input|prompt) (token count|length|tokens).{0,40}exceed|prompt exceeds max|exceeded model token limit/,
  /reduce the length of the (messages|prompt|input)|range of input length|max_new_tokens.{0,4} must be <=/
)
const noCredit =
  /insufficient.(quota|balance|credit|funds)|credit balance|out of credits|billing_(error|hard_limit|not_active)/i
const badKey =
  /authentication|unauthenticated|permission_(error|denied)|(invalid|incorrect).(x-)?api.key|api key not valid|valid api key/i
const throttled = /rate.?limit|too.many.requests|resource.exhausted/i
const badRequest = /invalid.(request|argument)|bad.?request|not.found/i

/** `status` is the response's, or for an error inside a stream the one that it names, if any. */
export const classify = (status: number | undefined, { codes, message }: Omit<Complaint, "status">): ProviderReason => {
  const said = `${codes} ${message}`
  if (status === 402 || noCredit.test(said)) return "quota"
  if (status === 429) return "rate-limit"
  if (status === 401) return "authentication"
  if (status === 413 || overflow.test(said)) return "context-overflow"
  if (status === 408 || status === 504) return "timeout"
  if (status !== undefined && (status >= 500 || status === 409)) return "server"
  if (status === 403 || badKey.test(said)) return "authentication"
  if (throttled.test(said)) return "rate-limit"
  return status !== undefined || badRequest.test(codes) ? "invalid-request" : "server"
}

const amount = (header: unknown) => (/^\d+(\.\d+)?$/.test(string(header)) ? Number(header) : undefined)

/** The wait that a response asks for. A zero in milliseconds yields to `Retry-After`: Azure sends both. */
export const retryAfterMs = (headers: Readonly<Record<string, unknown>>, now: number): number | undefined => {
  const millis = amount(headers["retry-after-ms"])
  const header = string(headers["retry-after"])
  if (header === "" || (millis !== undefined && millis > 0)) return millis
  const seconds = amount(header)
  if (seconds !== undefined) return Math.ceil(seconds * 1000)
  const date = /^[a-z]{3}/i.test(header) ? Date.parse(header) : Number.NaN
  return Number.isNaN(date) ? millis : Math.max(0, date - now)
}
