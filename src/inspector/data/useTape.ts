/** A session's entries as they are written, and the reply that is on its way. */
import { useEffect, useState } from "preact/hooks"
import type { SessionEvent } from "../../builtin/http/SessionEvent.ts"
import type { Entry } from "../../tape/Entry.ts"
import { events, type Failure, failureOf, get } from "./api.ts"
import { pause } from "./useLoad.ts"

const PAGE = 1000

/** Not every entry makes an event. */
const POLL = 1000

export interface Draft {
  readonly text: string
  readonly reasoning: string
}

/** A model call has failed, and is made again at `until`. */
export interface Retry {
  readonly message: string
  readonly attempt?: number | undefined
  readonly until: number
}

const retryIn = (event: SessionEvent): Retry | undefined =>
  event.kind === "error" && event.retrying
    ? { message: event.error.message, attempt: event.attempt, until: Date.now() + (event.waitMs ?? 0) }
    : undefined

const NO_DRAFT: Draft = { text: "", reasoning: "" }

/** The last entry is read again, to find that the tape has been reset. A session that is not there yet is empty. */
const readOn = async (session: string, known: ReadonlyArray<Entry>, signal: AbortSignal): Promise<typeof known> => {
  const last = known.at(-1)
  const more: Array<Entry> = []
  for (let from: number | undefined = last?.position ?? 0; from !== undefined;) {
    const page: { entries: Array<Entry>; next?: number } = await get(
      "tape",
      { session, from, limit: PAGE },
      signal
    ).catch((error: unknown) => (failureOf(error).status === 404 ? { entries: [] } : Promise.reject(error)))
    more.push(...page.entries)
    from = page.next
  }
  if (last !== undefined && more.shift()?.at !== last.at) return readOn(session, [], signal)
  return more.length === 0 ? known : [...known, ...more]
}

/** A browser has few connections to one server, so a tab that is hidden gives its own up. */
const useIsSeen = () => {
  const [isSeen, setIsSeen] = useState(!document.hidden)
  useEffect(() => {
    const note = () => setIsSeen(!document.hidden)
    document.addEventListener("visibilitychange", note)
    return () => document.removeEventListener("visibilitychange", note)
  }, [])
  return isSeen
}

export const useTape = (session: string) => {
  const [entries, setEntries] = useState<ReadonlyArray<Entry>>()
  const [draft, setDraft] = useState(NO_DRAFT)
  const [retry, setRetry] = useState<Retry>()
  const [failure, setFailure] = useState<Failure>()
  const isSeen = useIsSeen()

  useEffect(() => {
    if (!isSeen) return undefined
    const stop = new AbortController()
    const { signal } = stop
    let known = entries ?? []
    let reading = Promise.resolve()
    const read = async () => {
      try {
        setEntries((known = await readOn(session, known, signal)))
        setFailure(undefined)
      } catch (error) {
        if (!signal.aborted) setFailure(failureOf(error))
      }
    }
    const catchUp = () => (reading = reading.then(read))

    const listen = async () => {
      for await (const event of events({ session, after: known.at(-1)?.position, catchUp: true }, signal)) {
        setRetry(retryIn(event))
        if (event.kind === "text" || event.kind === "reasoning") {
          setDraft((last) => ({ ...last, [event.kind]: last[event.kind] + event.delta }))
        } else if (event.kind !== "usage") {
          await catchUp()
          setDraft(NO_DRAFT)
        }
      }
    }
    const repeat = async (work: () => Promise<unknown>) => {
      for (; !signal.aborted; await pause(POLL)) await work()
    }
    // `read` reports whatever breaks the stream.
    const listenAgain = () =>
      listen()
        .catch(() => {})
        .then(() => (setDraft(NO_DRAFT), setRetry(undefined)))
    void catchUp().then(() => Promise.all([repeat(catchUp), repeat(listenAgain)]))
    return () => stop.abort()
  }, [session, isSeen])

  return { entries, draft, retry, failure }
}
