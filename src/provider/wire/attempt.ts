import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { ProviderError } from "../../core/Errors.ts"
import type { ModelReply } from "../../core/ModelRequest.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import { emitting } from "../../stage/emitting.ts"
import type { Decoded } from "./Protocol.ts"

/** Hands on some deltas as one batch. */
export type Emit = (deltas: ReadonlyArray<DeltaEvent>) => void

/** One call to `model` as a stream. The call runs ahead of its consumer, so a slow one never trips a deadline. */
export const attempt = (
  model: string,
  call: (emit: Emit) => Effect.Effect<Decoded, ProviderError>
): Stream.Stream<DeltaEvent | ModelReply, ProviderError> =>
  emitting<DeltaEvent | ModelReply, ProviderError, never>((_, push) =>
    Effect.map(
      Effect.suspend(() => call(push)),
      ({ content, finish, usage }) =>
        push([{ kind: "reply", message: { role: "assistant", content, model }, finish, usage }])
    )
  )
