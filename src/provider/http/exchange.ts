/** One request and its response, under a deadline. */
import * as Effect from "effect/Effect"
import { StringDecoder } from "node:string_decoder"
import { ProviderError } from "../../core/Errors.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import type { Emit } from "../wire/attempt.ts"
import { retryAfterMs } from "../wire/classify.ts"
import type { Watch } from "../wire/Deadline.ts"
import { string } from "../wire/json.ts"
import type { Decoded, Protocol } from "../wire/Protocol.ts"
import type { Failures } from "./failures.ts"
import { replyReader } from "./replyReader.ts"
import type { Receiver, Transport } from "./Transport.ts"

const LARGEST_RESPONSE_MIB = 256
const LONGEST_ERROR_BODY = 64 * 1024

/** What all the exchanges with one model share. */
export interface Route {
  readonly id: string
  readonly transport: Transport
  readonly decoder: Protocol["decoder"]
  readonly watch: Watch
  readonly failures: Failures
}

/** Posts `body`, and hands the deltas of each network read to `emit` as one batch. */
export const exchange = (
  { decoder, failures, id, transport, watch }: Route,
  body: Uint8Array,
  emit: Emit
): Effect.Effect<Decoded, ProviderError> =>
  watch(id, (deadline) => {
    const utf8 = new StringDecoder()
    let deltas: Array<DeltaEvent> = []
    const reader = replyReader(
      decoder((delta) => deltas.push(delta)),
      failures
    )
    let status = 0
    let headers: Parameters<Receiver["head"]>[1] = {}
    let errorBody = ""
    let size = 0
    let outcome: Decoded | ProviderError | undefined

    const flush = () => {
      if (deltas.length === 0) return
      emit(deltas)
      deltas = []
    }

    const receiver: Receiver = {
      head: (code, received) => {
        deadline.heard()
        status = code
        headers = received
      },
      read: (pieces) => {
        if (outcome !== undefined) return true
        deadline.heard()
        let text = ""
        for (const piece of pieces) {
          size += piece.length
          text += utf8.write(piece)
        }
        if (status >= 300) return (errorBody += text).length < LONGEST_ERROR_BODY
        outcome = size > LARGEST_RESPONSE_MIB * 2 ** 20 ? failures.tooLarge(LARGEST_RESPONSE_MIB) : reader.feed(text)
        flush()
        if (outcome !== undefined) deadline.linger()
        return !(outcome instanceof ProviderError)
      }
    }

    /** What was already heard outranks how the response ended: `broke` is the network's words, or the deadline. */
    const conclude = (broke?: string | ProviderError): Decoded | ProviderError => {
      if (outcome !== undefined) return outcome
      if (status >= 400) {
        return failures.refused(status, errorBody, retryAfterMs(headers, deadline.clock.currentTimeMillisUnsafe()))
      }
      if (status >= 300) return failures.redirected(string(headers.location))
      if (broke === undefined) return reader.end()
      if (typeof broke !== "string") return broke
      return status === 0 ? failures.unreachable(broke) : failures.incomplete(`the connection broke (${broke})`)
    }

    const settle = (broke?: string | ProviderError) => {
      const result = conclude(broke)
      flush()
      return result instanceof ProviderError ? Effect.fail(result) : Effect.succeed(result)
    }

    return Effect.matchEffect(transport(body, receiver, deadline), {
      onSuccess: () => settle(deadline.error),
      onFailure: settle
    })
  })
