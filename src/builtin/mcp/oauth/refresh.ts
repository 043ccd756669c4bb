/** Trades a refresh token for new tokens, with the official SDK. */
import { OAuthError, refreshAuthorization } from "@modelcontextprotocol/client"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { isDeepStrictEqual } from "node:util"
import { errorJson } from "../../../core/index.ts"
import { Trouble } from "../Connection.ts"
import { fromTokens, locked, type Login, readLogin, REQUEST_MILLIS, writeLogin } from "./logins.ts"

export const fetchFn = (url: string | URL, init?: RequestInit) =>
  fetch(url, { ...init, signal: AbortSignal.timeout(REQUEST_MILLIS) })

/** `fetch` says only "fetch failed", and keeps the reason in its cause. */
export const reasonOf = (error: unknown) =>
  errorJson(error instanceof TypeError && error.cause !== undefined ? error.cause : error).message

/** After one of these, the same refresh token can never work. */
const FINAL = ["invalid_grant", "invalid_client", "unauthorized_client", "unsupported_grant_type"]

const exchangeRefreshToken = ({ authority, client, resource }: Login, refreshToken: string) =>
  Effect.tryPromise(() =>
    refreshAuthorization(authority.issuer, {
      metadata: { ...authority, response_types_supported: ["code"] },
      clientInformation: client,
      refreshToken,
      ...(resource !== undefined && { resource }),
      fetchFn
    })
  ).pipe(
    Effect.catch(({ cause }) =>
      cause instanceof OAuthError && FINAL.includes(cause.code)
        ? Effect.undefined
        : Effect.fail(new Trouble({ message: `Its login could not be refreshed: ${reasonOf(cause)}` }))
    )
  )

/**
 * Gives the login that follows `stale`, or `undefined` if the user must log in again. A refresh token may work only
 * once, so a process that finds the file already changed takes what is there.
 */
export const refresh = Effect.fnUntraced(
  function* (file: string, stale: Login) {
    const login = yield* readLogin(file)
    if (!isDeepStrictEqual(login, stale)) return login
    if (stale.refreshToken === undefined) return undefined
    const tokens = yield* exchangeRefreshToken(stale, stale.refreshToken)
    const next = tokens ? fromTokens(tokens, yield* Clock.currentTimeMillis) : { refreshToken: undefined }
    yield* writeLogin(file, { ...stale, ...next })
    return tokens && (yield* readLogin(file))
  },
  (work, file) => locked(file, work)
)
