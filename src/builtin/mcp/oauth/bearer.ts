/** Puts a stored login's token on each request to its server, and refreshes it. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import { concealer } from "../../../provider/index.ts"
import { pathFrom } from "../../paths.ts"
import type { Settings } from "../config.ts"
import { type Login, loginFile, readLogin, secretsOf } from "./logins.ts"

export interface Bearer {
  readonly authorize: (client: HttpClient.HttpClient) => HttpClient.HttpClient
  /** Takes the tokens that have been in use out of a text. */
  readonly conceal: (text: string) => string
}

/** With its variables filled in. */
interface Target {
  readonly url: string | undefined
  readonly headers: object
}

export const hasOwnAuthorization = (headers: object) =>
  Object.keys(headers).some((name) => name.toLowerCase() === "authorization")

/** Older tokens than these have long expired. */
const SECRETS_KEPT = 60

const word = (text: string) => (/^[\w.:/-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`)

/** In the form of a server's own refusal, so that the caller knows that the request was not carried out. */
const refusal = (request: HttpClientRequest.HttpClientRequest, status: number, message: string) =>
  HttpClientResponse.fromWeb(request, Response.json({ jsonrpc: "2.0", error: { code: -32001, message } }, { status }))

/** The file is read for each request, so a login or logout takes effect in a process that is already running. */
export const makeBearer = (alias: string, { logins }: Settings, { headers, url }: Target): Bearer => {
  if (logins === undefined || url === undefined || hasOwnAuthorization(headers))
    return { authorize: identity, conceal: identity }
  const file = loginFile(pathFrom(".", logins), url)
  const command = `capstan mcp login ${word(alias)}`
  let secrets: ReadonlyArray<string> = []
  let conceal = concealer(secrets)

  const remember = (login: Login | undefined) => {
    const fresh = (login ? secretsOf(login) : []).filter((secret) => !secrets.includes(secret))
    if (fresh.length > 0) conceal = concealer((secrets = [...secrets, ...fresh].slice(-SECRETS_KEPT)))
    return login
  }
  const renew = (stale: Login) =>
    Effect.promise(() => import("./refresh.ts")).pipe(
      Effect.flatMap(({ refresh }) => refresh(file, stale)),
      Effect.map(remember)
    )

  const execute = Effect.fnUntraced(
    function* (client: HttpClient.HttpClient, request: HttpClientRequest.HttpClientRequest) {
      const send = (login: Login | undefined) =>
        client.execute(login ? HttpClientRequest.bearerToken(request, login.accessToken) : request)
      let login = remember(yield* readLogin(file))
      if (login?.refreshToken !== undefined && (login.refreshAt ?? Infinity) <= (yield* Clock.currentTimeMillis))
        // The old token may last a little longer. If it does not, the failure is met again below.
        login = (yield* Effect.orElseSucceed(renew(login), () => undefined)) ?? login
      let response = yield* send(login)
      // A request that got a 401 was not carried out, so it is safe to send again.
      const renewed = response.status === 401 && login ? yield* renew(login) : undefined
      if (renewed) response = yield* Effect.andThen(Effect.ignore(response.text), send(renewed))

      const challenge = response.headers["www-authenticate"] ?? ""
      if (response.status === 403 && login && challenge.includes("insufficient_scope")) {
        const scope = /\bscope="([^"]+)"/.exec(challenge)?.[1]
        const flag = scope === undefined ? "" : ` --scope ${word(scope)}`
        return refusal(request, 403, `Its login does not allow this. Run: ${command}${flag}`)
      }
      // A server that was given a key in a header of its own is more likely refusing that.
      const isAboutKey = !login && Object.keys(headers).length > 0 && !/bearer/i.test(challenge)
      if (response.status !== 401 || isAboutKey) return response
      return refusal(request, 401, `${login ? "Its login has ended" : "It needs a login"}. Run: ${command}`)
    },
    (sending, _, request) =>
      Effect.catchTag(sending, "Trouble", ({ message }) =>
        Effect.succeed(refusal(request, 401, `${message}. If this lasts, run: ${command}`))
      )
  )
  return {
    authorize: (client) => HttpClient.transform(client, (_, request) => execute(client, request)),
    conceal: (text) => conceal(text)
  }
}
