import type { AssistantMessage } from "../../core/Message.ts"
import type { FinishReason, ModelRequest } from "../../core/ModelRequest.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import type { Usage } from "../../core/Usage.ts"
import type { Fields } from "./json.ts"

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

/** Writes the requests for one model. */
export interface Encoder {
  readonly body: (request: ModelRequest) => Uint8Array
  /** Given a server's complaint about a request, an encoder that avoids it, if there is one. */
  readonly adapt?: (complaint: string, request: ModelRequest) => Encoder | undefined
}

/** A wire protocol, apart from HTTP. */
export interface Protocol {
  /** What follows the base URL. */
  readonly path: string
  readonly headers: (key: string | undefined) => Readonly<Record<string, string>>
  /** `model` is the provider's name for the model, and `id` is what its replies carry. */
  readonly encoder: (model: string, id: string) => Encoder
  readonly decoder: (emit: (delta: DeltaEvent) => void) => Decoder
}

/** Shown when a model refuses and says nothing. */
export const REFUSED = "The model refused to answer."
