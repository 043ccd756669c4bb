/** The HTTP API. The token is kept for this tab alone, and leaves it only in a header. */
import type { SessionSummary } from "../../builtin/http/Api.ts"
import type { Host } from "../../builtin/http/Inspection.ts"
import type { SessionEvent } from "../../builtin/http/SessionEvent.ts"
import type { WaitingItem } from "../../channel/index.ts"
import type { Pending } from "../../core/StreamEvent.ts"
import type { Entry } from "../../tape/Entry.ts"
import type { EvalResult } from "../../tape/evalResults.ts"
import type { RequestReport } from "../../tape/report/RequestReport.ts"

const TOKEN = "capstan.token"

export const keepToken = (token: string) => sessionStorage.setItem(TOKEN, token)
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null

/** Says whether the address had one. It has none afterwards. */
export const takeTokenFromLink = () => {
  const fragment = new URLSearchParams(location.hash.slice(1))
  const token = fragment.get("token")
  if (token === null) return false
  keepToken(token)
  fragment.delete("token")
  history.replaceState(null, "", fragment.size > 0 ? `#${fragment.toString()}` : location.pathname)
  return true
}

/** A request has failed. With no answer at all, its status is 0. */
export class Failure extends Error {
  readonly status: number

  constructor(status: number, message: string) {
    super(message)
    this.status = status
  }
}

const UNREACHABLE = "The server does not answer."

export const failureOf = (error: unknown) => (error instanceof Failure ? error : new Failure(0, UNREACHABLE))

const ask = async (path: string, init: RequestInit) => {
  const token = sessionStorage.getItem(TOKEN)
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) }
  const response = await fetch(path, { ...init, headers })
  if (response.ok) return response
  const { message }: { message?: string } = await response.json().catch(() => ({}))
  throw new Failure(response.status, message ?? `The server answered with status ${response.status}.`)
}

type Query = Record<string, string | number | undefined>

const pathOf = (route: string, query: Query) => {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]]))
  return `${route}?${new URLSearchParams(given).toString()}`
}

interface Answers {
  host: Host
  sessions: { sessions: Array<SessionSummary>; total: number }
  search: { hits: Array<{ session: string; position: number; snippet: string }> }
  tape: { entries: Array<Entry>; next?: number }
  approvals: { approvals: Array<Pending> }
  request: RequestReport
  evals: { evals: Array<string> }
  "evals/runs": { runs: Array<EvalResult> }
  waiting: { waiting: Array<WaitingItem> }
}

export const get = async <Route extends keyof Answers>(
  route: Route,
  query: Query,
  signal: AbortSignal
): Promise<Answers[Route]> => (await ask(pathOf(route, query), { signal })).json()

export const post = async (
  path: string,
  body: object
): Promise<{ action?: string; reason?: string; cancelled?: boolean }> =>
  (await ask(path, { method: "POST", body: JSON.stringify(body) })).json()

/** A session's events. An `EventSource` could not send the token in a header. */
export async function* events(query: Query, signal: AbortSignal): AsyncGenerator<SessionEvent> {
  const reader = (await ask(pathOf("events", query), { signal })).body!.pipeThrough(new TextDecoderStream()).getReader()
  let rest = ""
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n")
    rest = lines.pop()!
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length))
  }
}
