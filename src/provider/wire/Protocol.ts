import type { AssistantMessage } from "../../core/Message.ts"
import type { FinishReason, ModelRequest } from "../../core/ModelRequest.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import type { Usage } from "../../core/Usage.ts"
import { count, type Fields } from "./json.ts"

/** A reply as a protocol read it. */
export interface Decoded {
  readonly content: AssistantMessage["content"]
  readonly finish: FinishReason
  readonly usage: Usage
}

/** Folds the events of one response into a reply. */
export interface Decoder {
  /** Takes one event. The answer is `"done"` for the protocol's last one, or the error that the event holds. */
  readonly event: (data: Fields) => "done" | { readonly error: unknown } | undefined
  /** The events that a whole, unstreamed reply amounts to; none if the document is not a reply. */
  readonly eventsOf: (document: Fields) => ReadonlyArray<Fields>
  /** The reply, unless it is unfinished. `done` says that the server marked the end of the stream. */
  readonly end: (done: boolean) => Decoded | undefined
}

/** How to talk to one model, apart from HTTP. */
export interface Protocol {
  /** What follows the base URL. */
  readonly path: string
  /** Writes a request whose history is `wellFormed`. */
  readonly encode: (request: ModelRequest) => Uint8Array
  /** Some of its servers call a reply complete although it stopped at the output limit. */
  readonly hidesCutOff?: boolean
  readonly decoder: (emit: (delta: DeltaEvent) => void) => Decoder
  /** Given a server's complaint about a request, a protocol that avoids it, if there is one. */
  readonly adapt: (complaint: string, request: ModelRequest) => Protocol | undefined
}

/** The model that a protocol is made for. */
export interface Addressee {
  /** The provider's name for it. */
  readonly model: string
  /** `provider:model`, which its replies carry. */
  readonly id: string
  /** The user's own fields for each request. */
  readonly body: Fields
}

/** Some servers count thinking tokens in the total and nowhere else. They are billed as output. */
export const outputTokensOf = (input: unknown, output: unknown, total: unknown): number | undefined => {
  const reported = count(output)
  return reported === undefined ? undefined : Math.max(reported, (count(total) ?? 0) - (count(input) ?? Infinity))
}

/** Shown when a model refuses and says nothing. */
export const REFUSED = "The model refused to answer."
