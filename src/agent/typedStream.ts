/** An agent's stream: the turn's events, with its answer decoded at the end and, on request, as far as it is written. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import type { ExtraEvent, FinalEvent, StreamEvent } from "../core/StreamEvent.ts"

/** A value with any of its parts missing. What a Schema makes from other JSON, such as a date, is `unknown` until the end. */
export type Partly<A> = A extends string
  ? string
  : A extends number | boolean | null | undefined
    ? A
    : A extends ReadonlyArray<infer Item>
      ? ReadonlyArray<Partly<Item>>
      : A extends Record<string, unknown>
        ? { readonly [Key in keyof A]?: Partly<A[Key]> }
        : unknown

/** The answer so far, as the model has written it. It has not been checked, and it starts again if the model does. */
export interface PartialEvent<Output> {
  readonly kind: "partial"
  readonly value: Partly<Output>
}

/** The kinds of event that an agent's stream has only on request. */
export type Includable = ExtraEvent["kind"] | "partial"

/** An event of `agent.stream`: a `StreamEvent`, or one of the kinds that `include` asks for. */
export type AgentEvent<Output, Kind extends Includable = never> =
  | Exclude<StreamEvent, FinalEvent>
  | (FinalEvent & { readonly value?: Output })
  | ExtraEvent<Kind>
  | (Kind extends "partial" ? PartialEvent<Output> : never)

type Event = StreamEvent | ExtraEvent

/** The first block of code, which may not be closed yet. If there is one, the answer is decoded from that. */
const OPEN_FENCE = /^```[^\n]*\n([^]*?)(?:^`|(?![^]))/m

/** Adds a `partial` event after each batch of text that changes what can be read of the JSON. */
export const withPartials = <E, R>(events: Stream.Stream<Event, E, R>) =>
  Effect.map(
    Effect.promise(() => import("partial-json")),
    ({ parse, Allow }) => {
      let [text, shown] = ["", ""]
      /** Half a number is another number, so one is left out until it is whole. */
      const partial = (): Array<PartialEvent<unknown>> => {
        const json = OPEN_FENCE.exec(text)?.[1] ?? text
        if (!/^\s*[[{]/.test(json)) return []
        const value: unknown = Result.getOrUndefined(Result.try(() => parse(json, Allow.STR | Allow.COLLECTION)))
        if (value === undefined || JSON.stringify(value) === shown) return []
        shown = JSON.stringify(value)
        return [{ kind: "partial", value }]
      }
      const take = (event: Event, next: Event | undefined): Array<Event | PartialEvent<unknown>> => {
        if (event.kind === "text") text += event.delta
        // A reply that the output limit has cut off goes on in the next.
        if (event.kind === "error" || (event.kind === "usage" && event.finish !== "length" && !event.agent)) text = ""
        return event.kind === "text" && next?.kind !== "text" ? [event, ...partial()] : [event]
      }
      return Stream.flattenIterable(
        Stream.map(Stream.chunks(events), (batch) => batch.flatMap((event, at) => take(event, batch[at + 1])))
      )
    }
  ).pipe(Stream.unwrap)

/** A decoded value need not be JSON, and an event is, so the value is left out when the event is written. */
export const withValue = (event: FinalEvent, value: unknown): FinalEvent =>
  Object.defineProperty({ ...event, value }, "toJSON", { value: () => event })
