import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { ProviderError } from "../../core/Errors.ts"
import type { AssistantMessage } from "../../core/Message.ts"
import type { ModelReply } from "../../core/ModelRequest.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import { emitting } from "../../stage/emitting.ts"
import { BeforeProvider } from "../../stage/Model.ts"
import type { Listing } from "../catalog.ts"
import type { Decoded } from "./Protocol.ts"

/** Hands on some deltas as one batch. */
export type Emit = (deltas: ReadonlyArray<DeltaEvent>) => void

/** One call as a stream. The call runs ahead of its consumer, so a slow consumer never trips a deadline. */
export const attempt = (
  call: (emit: Emit) => Effect.Effect<ModelReply, ProviderError>
): Stream.Stream<DeltaEvent | ModelReply, ProviderError> =>
  emitting<DeltaEvent | ModelReply, ProviderError, never>((_, push) =>
    BeforeProvider.use((before) =>
      Effect.map(
        Effect.andThen(before, () => call(push)),
        (reply) => push([reply])
      )
    )
  )

/** The reply of the model `id`, with its cost if the model has a list price. */
export const replyFrom = Effect.fnUntraced(function* (
  id: string,
  { content, basis, ...rest }: Decoded & Pick<AssistantMessage, "basis"> & Pick<ModelReply, "refused" | "maxTokens">,
  listing: Effect.Effect<Listing>
): Effect.fn.Return<ModelReply> {
  const cost = yield* (yield* listing).costOf(rest.usage)
  const message = { role: "assistant", content, model: id, ...(basis && { basis }) } as const
  return { kind: "reply", message, ...rest, ...(cost !== undefined && { cost }) }
})
