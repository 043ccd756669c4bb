import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type { ProviderError } from "../../core/Errors.ts"
import type { ModelReply } from "../../core/ModelRequest.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import type { Decoded } from "./Protocol.ts"

/** Hands on some deltas as one batch. */
export type Emit = (deltas: ReadonlyArray<DeltaEvent>) => void

/** One call to `model` as a stream. The call runs ahead of its consumer, so a slow one never trips a deadline. */
export const attempt = (
  model: string,
  call: (emit: Emit) => Effect.Effect<Decoded, ProviderError>
): Stream.Stream<DeltaEvent | ModelReply, ProviderError> =>
  Stream.callback<DeltaEvent | ModelReply, ProviderError>((queue) =>
    Effect.suspend(() => call((deltas) => Queue.offerAllUnsafe(queue, deltas))).pipe(
      Effect.map(({ content, finish, usage }) =>
        Queue.offerUnsafe(queue, { kind: "reply", message: { role: "assistant", content, model }, finish, usage })
      ),
      Queue.into(queue)
    )
  )
