/** Turns what a provider says about a failure into a reason. Statuses alone mislead: vendors use them differently. */
import type { ProviderReason } from "../../core/Errors.ts"
import { parseJson } from "../../core/data/json.ts"
import { count, fields, items, string } from "./json.ts"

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
  const upstream = raw === "" ? "" : complaintOf(parseJson(raw) ?? raw).message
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
/** OpenAI and Groq say this, with a 429 or a 413, of a request that is over a whole minute's allowance. */
const neverFits = /request (is )?too large/i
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
  if (status === 429) return neverFits.test(said) ? "context-overflow" : "rate-limit"
  if (status === 401) return "authentication"
  if (status === 413 || overflow.test(said)) return "context-overflow"
  if (status === 408 || status === 504) return "timeout"
  if (status !== undefined && (status >= 500 || status === 409)) return "server"
  if (status === 403 || badKey.test(said)) return "authentication"
  if (throttled.test(said)) return "rate-limit"
  return status !== undefined || badRequest.test(codes) ? "invalid-request" : "server"
}

/** Whether the server refused what the model wrote, and not the request. Another attempt may do better. */
export const isBadGeneration = ({ codes }: Pick<Complaint, "codes">): boolean =>
  /tool_use_failed|output_parse_failed|json_validate_failed/.test(codes)

const MILLIS: Readonly<Record<string, number>> = { ms: 1, mil: 1, s: 1000, m: 60_000, h: 3_600_000 }
const SPAN = /(\d+(?:\.\d+)?) ?(ms|mil|s|m|h)/gi

/** The wait that an error asks for in words, as in "Please retry in 34s" or "try again in 1m26.4s". */
export const waitIn = (text: string): number | undefined => {
  const said = /(?:(?:retry|try again) (?:in|after) |"retryDelay": ?")((?:[\d.]+ ?[hms][a-z]* ?)+)/i.exec(text)?.[1]
  const spans = [...(said ?? "").matchAll(SPAN)].map(
    ([, amount, unit]) => Number(amount) * MILLIS[unit!.toLowerCase()]!
  )
  return spans.length === 0 ? undefined : Math.ceil(spans.reduce((sum, millis) => sum + millis))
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
