/** The edge around grammy. The token is in every URL, so no error from beyond here is kept, only its words. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as Stream from "effect/Stream"
import type { Api, RawApi } from "grammy"
import { ConfigurationError, errorJson } from "../../core/index.ts"

export class TelegramError extends Data.TaggedError("TelegramError")<{
  readonly message: string
  /** With none, Telegram did not answer. */
  readonly code?: number | undefined
  /** In seconds. */
  readonly retryAfter?: number | undefined
}> {
  /** A reply that fails for a temporary reason is sent again. */
  get kind() {
    return (this.code ?? 500) >= 500 ? "temporary" : "unknown"
  }
}

type Method = keyof RawApi
type Payload<M extends Method> = Parameters<RawApi[M]>[0]
type Result<M extends Method> = Awaited<ReturnType<RawApi[M]>>

/** How many seconds a request may take. A long poll is shorter. */
const PATIENCE = 40

/** How often a request is made again when the network or the server fails, after 1, 2, 4 and 8 seconds. */
const RETRIES = 4

/** Waits out each 429, however many there are, and tries again for a while when the network or the server fails. */
export const withRetries = <A, R>(
  request: Effect.Effect<A, TelegramError, R>,
  failures = 0
): Effect.Effect<A, TelegramError, R> =>
  Effect.catch(request, (error) => {
    const { code = 500, retryAfter } = error
    if (retryAfter !== undefined) return Effect.delay(withRetries(request, failures), retryAfter * 1000)
    if (code < 500 || failures === RETRIES) return error
    return Effect.delay(withRetries(request, failures + 1), 2 ** failures * 1000)
  })

const loadGrammy = Effect.tryPromise({
  try: () => import("grammy"),
  catch: (cause) =>
    new ConfigurationError({
      message: `It needs the package grammy, which did not load. Install it beside effect-capstan: npm install grammy (${errorJson(cause).message})`
    })
})

/** Fails as the channel would, if grammy is not installed. */
export const checkGrammy = Effect.asVoid(loadGrammy)

const ADVICE: Readonly<Record<number, string>> = {
  409: " Another program is using this bot's token, or the bot has a webhook."
}

/** Asks Telegram whose the token is, and gives the ways to call it. */
export const connect = Effect.fnUntraced(function* (token: Redacted.Redacted, root: string) {
  const grammy = yield* loadGrammy
  const apiRoot = root.replace(/\/+$/, "")
  const api: Api = new grammy.Api(Redacted.value(token), { apiRoot, timeoutSeconds: PATIENCE })
  const [, secret = ""] = Redacted.value(token).split(":")
  const wordsOf = (cause: unknown) => errorJson(cause).message.replaceAll(secret, "<redacted>")

  const failed = (what: string) => (cause: unknown) => {
    if (!(cause instanceof grammy.GrammyError)) {
      const inner = cause instanceof grammy.HttpError ? cause.error : cause
      return new TelegramError({ message: `Telegram did not answer ${what}: ${wordsOf(inner)}` })
    }
    const { error_code: code, description, parameters } = cause
    const message = `Telegram refused ${what} with ${code}: ${wordsOf(description)}.${ADVICE[code] ?? ""}`
    return new TelegramError({ message, code, retryAfter: code === 429 ? (parameters.retry_after ?? 1) : undefined })
  }

  /** One request, made once. */
  const call = <M extends Method>(method: M, payload: Payload<M>) =>
    Effect.tryPromise({
      // TypeScript cannot match a method to its payload through a type parameter, and grammy has its own type of signal.
      try: (signal) => (api.raw[method] as (payload: unknown, signal: unknown) => Promise<Result<M>>)(payload, signal),
      catch: failed(method)
    })

  /** A file's bytes, or nothing if there are more than `limit`. */
  const download = Effect.fnUntraced(function* (fileId: string, limit: number) {
    const { file_path: path } = yield* call("getFile", { file_id: fileId })
    const onError = failed("a download")
    const signal = AbortSignal.any([yield* Effect.abortSignal, AbortSignal.timeout(PATIENCE * 1000)])
    const url = `${apiRoot}/file/bot${Redacted.value(token)}/${path}`
    const { body, ok, status: code } = yield* Effect.tryPromise({ try: () => fetch(url, { signal }), catch: onError })
    if (!ok || Predicate.isNull(body))
      return yield* new TelegramError({ message: `Telegram refused a download with ${code}.`, code })
    let size = 0
    const chunks = yield* Stream.fromReadableStream<Uint8Array, TelegramError>({ evaluate: () => body, onError }).pipe(
      Stream.takeWhile((chunk) => (size += chunk.length) <= limit),
      Stream.runCollect
    )
    return size > limit ? undefined : Buffer.concat(chunks)
  }, Effect.scoped)

  // Start-up waits for this, so a failure is left to the router's backoff.
  const me = yield* withRetries(Effect.tryPromise({ try: () => api.getMe(), catch: failed("getMe") }), RETRIES).pipe(
    Effect.catchIf(
      ({ code }) => code === 401 || code === 404,
      () => new ConfigurationError({ message: "Telegram does not know this token. Ask @BotFather for the bot's." })
    )
  )
  return { me, call, download }
})

export type Bot = Effect.Success<ReturnType<typeof connect>>
