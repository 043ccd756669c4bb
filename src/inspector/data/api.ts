/** The HTTP API. The token is kept for this tab alone, and leaves it only in a header. */
import type { Queue, SessionSummary } from "../../builtin/http/Api.ts"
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

/** In milliseconds. A stream of events says something every 15 seconds. */
const TIMEOUT = 30_000

/** A signal that aborts with `given`, or when the server has been silent for too long. Call `heard` to give it more time. */
const patience = (given: AbortSignal | undefined) => {
  const stop = new AbortController()
  let timer: ReturnType<typeof setTimeout> | undefined
  const end = () => clearTimeout(timer)
  const heard = () => {
    end()
    timer = setTimeout(() => stop.abort(new Failure(0, `The server did not answer in ${TIMEOUT / 1000} s.`)), TIMEOUT)
  }
  heard()
  return { signal: given ? AbortSignal.any([given, stop.signal]) : stop.signal, heard, end }
}

interface Asking {
  readonly method?: "POST"
  readonly body?: string
  readonly headers?: Record<string, string>
  readonly signal?: AbortSignal | undefined
}

/** The text of an answer, piece by piece. */
async function* ask(path: string, init: Asking) {
  const token = sessionStorage.getItem(TOKEN)
  const headers = {
    ...init.headers,
    "content-type": "application/json",
    ...(token && { authorization: `Bearer ${token}` })
  }
  const { end, heard, signal } = patience(init.signal)
  try {
    const response = await fetch(path, { ...init, headers, signal })
    if (!response.ok) {
      const { message }: { message?: string } = await response.json().catch(() => ({}))
      throw new Failure(response.status, message ?? `The server answered with status ${response.status}.`)
    }
    const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader()
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      heard()
      yield piece.value
    }
  } finally {
    end()
  }
}

const askForJson = async (path: string, init: Asking) => {
  let text = ""
  for await (const piece of ask(path, init)) text += piece
  return JSON.parse(text)
}

type Query = Record<string, string | number | boolean | undefined>

const pathOf = (route: string, query: Query) => {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]]))
  return `${route}?${new URLSearchParams(given).toString()}`
}

interface Answers {
  host: Host
  queue: Queue
  sessions: { sessions: Array<SessionSummary>; total: number }
  search: { hits: Array<{ session: string; position: number; snippet: string }> }
  tape: { entries: Array<Entry>; next?: number }
  approvals: { approvals: Array<Pending> }
  request: RequestReport
  evals: { evals: Array<string> }
  "evals/runs": { runs: Array<EvalResult> }
  waiting: { waiting: Array<WaitingItem> }
}

export const get = <Route extends keyof Answers>(
  route: Route,
  query: Query,
  signal?: AbortSignal
): Promise<Answers[Route]> => askForJson(pathOf(route, query), { signal })

export const post = (
  path: string,
  body: object,
  headers: Record<string, string> = {}
): Promise<{ action?: string; reason?: string; cancelled?: boolean; resumed?: boolean }> =>
  askForJson(path, { method: "POST", body: JSON.stringify(body), headers })

export const answerCall = (
  session: string,
  id: string,
  answer: { approved: boolean; reply?: string; reason?: string }
) => post(`approvals/${encodeURIComponent(id)}`, { session, ...answer })

/** A session's events. An `EventSource` could not send the token in a header. */
export async function* events(query: Query, signal: AbortSignal): AsyncGenerator<SessionEvent> {
  let rest = ""
  for await (const piece of ask(pathOf("events", query), { signal })) {
    const lines = (rest + piece).split("\n")
    rest = lines.pop()!
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length))
  }
}
