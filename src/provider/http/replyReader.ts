/** Reads the body of a successful response: server-sent events, or one JSON document from a server that won't stream. */
import * as Sse from "effect/encoding/Sse"
import * as Predicate from "effect/Predicate"
import type { ProviderError } from "../../core/Errors.ts"
import { parseJson } from "../../core/data/json.ts"
import { type Fields, fields, items, string } from "../wire/json.ts"
import type { Decoded, Decoder } from "../wire/Protocol.ts"
import type { Failures } from "./failures.ts"

const STOPPED = "the stream stopped before its end"

const DONE = Symbol("[DONE]")

/** Nothing, only the framing of a stream, or JSON that was cut short. */
const isCutShort = (text: string) =>
  /^([[{:]|(data|event|id|retry):)/.test(text) || ["data", "event", "id", "retry"].some((name) => name.startsWith(text))

const isError = ({ error, object, type }: Fields) =>
  type === "error" ||
  object === "error" ||
  string(error) !== "" ||
  (Predicate.isObject(error) && Object.values(error).some(Boolean))

const isHeartbeat = ({ data, event }: Sse.Event) =>
  event === "ping" || /^(:.*|null|ping|keep.?alive)?$/i.test(data.trim())

export const replyReader = (decoder: Decoder, failures: Failures) => {
  let outcome: Decoded | ProviderError | undefined
  /** The body so far, for as long as it has held no event. */
  let unframed: string | undefined = ""

  const finish = (done: boolean) => decoder.end(done) ?? failures.incomplete(STOPPED)

  const take = (data: Fields) => {
    const result = isError(data) ? { error: data } : decoder.event(data)
    if (result !== undefined) outcome ??= result === "done" ? finish(true) : failures.reported(result.error)
  }

  const read = (event: Sse.Event) => {
    if (outcome !== undefined) return
    unframed = undefined
    const data = event.data.startsWith("[DONE]") ? DONE : parseJson(event.data)
    if (data === DONE) outcome = finish(true)
    else if (event.event === "error") outcome = failures.reported(data ?? event.data)
    else if (Predicate.isObject(data)) take(data)
    // Some servers put no blank line between events.
    else if (event.data.includes("\n")) for (const line of event.data.split("\n")) read({ ...event, data: line })
    else if (!isHeartbeat(event)) outcome = failures.incomplete("an event is not a JSON object")
  }

  const parser = Sse.makeParser(
    (event) => event._tag === "Event" && read(event),
    // The whole response has a limit already.
    { maxEventSize: Number.POSITIVE_INFINITY }
  )

  const readDocument = (text: string): Decoded | ProviderError => {
    const value = parseJson(text)
    if (value === undefined && isCutShort(text)) return failures.incomplete(STOPPED)
    const document = fields(items(value)[0] ?? value)
    const events = isError(document) ? [document] : decoder.eventsOf(document)
    if (events.length === 0) return failures.notAReply(text)
    events.forEach(take)
    return outcome ?? finish(true)
  }

  return {
    /** Takes more of the body, and gives the outcome once that is settled. */
    feed: (text: string): Decoded | ProviderError | undefined => {
      parser.feed(text)
      if (unframed !== undefined) unframed += text
      return outcome
    },
    /** The body ended cleanly. */
    end: (): Decoded | ProviderError => {
      // Some servers leave out the blank line after their last event.
      parser.feed("\n\n")
      return outcome ?? (unframed === undefined ? finish(false) : readDocument(unframed.trim()))
    }
  }
}
