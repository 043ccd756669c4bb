/** One connection to a server, whatever carries it. */
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as McpSchema from "effect/ai/McpSchema"

/** What went wrong with a server. Its message may quote the server, so it is concealed before it is shown. */
export class Trouble extends Data.TaggedError("Trouble")<{
  readonly message: string
  /** The server refused the request, so its outcome is known. */
  readonly isRefusal?: boolean
}> {}

/** What a server sends is read part by part, so that a bad part costs no other. */
export type Fields = Readonly<Record<string, unknown>>

export const fieldsOf = (value: unknown): Fields => (Predicate.isObject(value) ? value : {})

/** Hears what a server says while it works on a request. */
export interface Listener {
  readonly progress: (notice: Fields) => Effect.Effect<void>
  /** Gives the user's answer to an elicitation. */
  readonly ask: (request: Fields) => Effect.Effect<Fields>
}

export interface Request {
  readonly method: string
  readonly params?: Fields
  /** The tool that is called, whose schema may ask for HTTP headers. */
  readonly tool?: McpSchema.Tool
}

export interface Connection {
  readonly capabilities: Fields
  readonly instructions: string | undefined
  /** It succeeds if the server answers at all. */
  readonly ping: Effect.Effect<void, Trouble>
  readonly request: (request: Request, listener?: Listener) => Effect.Effect<Fields, Trouble>
  /** Run this before reading the server's lists. The Effect that it gives says whether they may have changed since. */
  readonly watch: Effect.Effect<Effect.Effect<boolean>>
}
