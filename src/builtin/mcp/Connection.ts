/** One connection to a server, whatever carries it. */
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type * as McpSchema from "effect/ai/McpSchema"

/** What went wrong with a server. Its message may quote the server, so it is concealed before it is shown. */
export class Trouble extends Data.TaggedError("Trouble")<{
  readonly message: string
  /** The server refused the request, so its outcome is known. */
  readonly isRefusal?: boolean
}> {}

/** What a server says that it has. */
export interface Listing {
  readonly tools: ReadonlyArray<McpSchema.Tool>
  /** The entries that were not tools as the protocol has them. */
  readonly malformed: ReadonlyArray<{ readonly name: string; readonly problem: string }>
}

export interface Connection {
  readonly list: Effect.Effect<Listing, Trouble>
  /** It succeeds if the server answers at all. */
  readonly ping: Effect.Effect<void, Trouble>
  readonly call: (
    tool: McpSchema.Tool,
    args: Readonly<Record<string, unknown>>
  ) => Effect.Effect<McpSchema.CallToolResult, Trouble>
}
