/** When a server refuses a request for something that can be changed, changes that and sends the request again. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { errorJson, ProviderError } from "../../core/Errors.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Emit } from "./attempt.ts"
import { type Concession, conceding, concessionsFor } from "./concessions.ts"
import { basisFor, continued, isAboutSignature, withValidReasoning } from "./continuity.ts"
import type { Decoded } from "./Protocol.ts"

/** How requests are put to one model. */
interface Terms<P> {
  readonly protocol: P
  readonly concessions: ReadonlyArray<Concession>
  readonly concede: (request: ModelRequest) => ModelRequest
  /** This holds for one request only, since it is about one conversation. */
  readonly dropsReasoning: boolean
}

/** A way to send requests, which may be able to avoid a complaint. */
interface Adaptable<P> {
  readonly adapt: (complaint: string, request: ModelRequest) => P | undefined
}

type Send<P> = (protocol: P, request: ModelRequest, emit: Emit) => Effect.Effect<Decoded, ProviderError>

/** Enough to leave out each of 128 tools in turn. */
const MOST_REFUSALS = 140

/** llama.cpp refuses with a 500, and a 413 may be about one attachment. */
const isRefusal = (error: ProviderError) =>
  error.reason === "invalid-request" ? !error.isRetryable : error.reason === "server" || error.status === 413

/** What llama.cpp refuses with a 500. Any other server error may pass, so nothing is given up for it. */
const LASTING_SERVER_ERROR = /mmproj|not supported|unsupported|schema conversion|parse grammar|failed to load image/i

/** A complaint without the ids and numbers that differ from one request to the next. */
const gistOf = ({ message }: ProviderError) => message.replace(/[\w-]*\d[\w-]*/g, "")

/** The terms that might answer a complaint, the likeliest first. */
const alternativesTo = <P extends Adaptable<P>>(
  terms: Terms<P>,
  complaint: string,
  isServerError: boolean,
  request: ModelRequest
): Array<Terms<P>> => {
  const protocol = terms.protocol.adapt(complaint, request)
  if (protocol !== undefined) return [{ ...terms, protocol }]
  if (isServerError && !LASTING_SERVER_ERROR.test(complaint)) return []
  if (isAboutSignature(complaint)) return terms.dropsReasoning ? [] : [{ ...terms, dropsReasoning: true }]
  return concessionsFor(complaint, request).map((concession) => {
    const concessions = [
      ...terms.concessions,
      { ...concession, warning: `${concession.warning}. It said: ${complaint}` }
    ]
    return { ...terms, concessions, concede: conceding(concessions) }
  })
}

/** Makes the function that sends each request to the model `id`. Terms that led to a reply are kept for the next. */
export const negotiator = <P extends Adaptable<P>>(id: string, protocol: P) => {
  let agreed: Terms<P> = { protocol, concessions: [], concede: (request) => request, dropsReasoning: false }

  return Effect.fnUntraced(function* (given: ModelRequest, emit: Emit, send: Send<P>) {
    const { request: whole, reminders } = continued(given)
    const first = agreed
    const refusals: Array<ProviderError> = []
    let untried: Array<Terms<P>> = []
    let isGuessing = false
    let hasStreamed = false
    const giveUp = (error: ProviderError) =>
      refusals.length === 0
        ? error
        : new ProviderError({ ...error, message: error.message, refused: refusals.map(errorJson) })

    for (let terms = first; ;) {
      const { dropsReasoning } = terms
      const { request, digest } = withValidReasoning(terms.concede(whole), id, dropsReasoning)
      const result = yield* Effect.result(
        send(terms.protocol, request, (deltas) => ((hasStreamed = true), emit(deltas)))
      )
      if (Result.isSuccess(result)) {
        const reply = { ...result.success, ...basisFor(result.success.content, { reminders, digest, dropsReasoning }) }
        if (terms === first) return reply
        if (agreed === first) agreed = { ...terms, dropsReasoning: false }
        for (const { warning } of terms.concessions.slice(first.concessions.length)) {
          yield* Effect.logWarning(`${id} ${warning}`)
        }
        return { ...reply, refused: refusals.map(errorJson) }
      }

      const error = result.failure
      if (hasStreamed || !isRefusal(error) || refusals.length >= MOST_REFUSALS) return yield* giveUp(error)
      // The same complaint after a guess means that the guess was wrong. Otherwise the last change stays.
      if (!isGuessing || gistOf(error) !== gistOf(refusals.at(-1)!)) {
        untried = alternativesTo(terms, error.message.slice(`${id}: `.length), error.reason === "server", request)
        isGuessing = untried.length > 1
      }
      terms = untried.shift() ?? (yield* giveUp(error))
      refusals.push(error)
    }
  })
}
