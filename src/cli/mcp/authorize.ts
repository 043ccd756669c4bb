/** OAuth's authorization code flow, as the official SDK runs it. Nothing is stored until it has succeeded. */
import * as Sdk from "@modelcontextprotocol/client"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Trouble } from "../../builtin/mcp/Connection.ts"
import { fromTokens, type Login } from "../../builtin/mcp/oauth/logins.ts"
import { fetchFn, reasonOf } from "../../builtin/mcp/oauth/refresh.ts"
import { openCallback } from "./browser.ts"

export interface Options {
  /** A client that was registered by hand. Without one, Capstan registers itself. */
  readonly client: Login["client"] | undefined
  readonly scope: string | undefined
  readonly port: number
}

/** In order of preference: a program on the user's machine has no secret, unless the server insists on giving it one. */
const METHODS = ["none", "client_secret_basic", "client_secret_post"]

const attempt = <A>(run: () => Promise<A>) =>
  Effect.tryPromise({ try: run, catch: (cause) => new Trouble({ message: reasonOf(cause) }) })

const requireSecure = (url: URL | null, what: string) =>
  url?.protocol === "https:" || (url?.protocol === "http:" && /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname))
    ? Effect.void
    : Effect.fail(new Trouble({ message: `${what} must start with https://, unless it is on this machine` }))

/** A server's refusal says where its authorization server is described, and what scope to ask for. */
const challengeOf = (url: string, given: Record<string, string>) =>
  attempt(async () => {
    const headers = { ...given, "content-type": "application/json", accept: "application/json, text/event-stream" }
    const body = JSON.stringify({ jsonrpc: "2.0", id: 0, method: "ping" })
    const response = await fetchFn(url, { method: "POST", headers, body, redirect: "manual" })
    await response.body?.cancel()
    return Sdk.extractWWWAuthenticateParams(response)
  })

export const authorize = Effect.fnUntraced(function* (url: string, headers: Record<string, string>, options: Options) {
  yield* requireSecure(URL.parse(url), 'Its "url"')
  const { resourceMetadataUrl, scope: asked } = yield* challengeOf(url, headers)
  const found = yield* attempt(() =>
    Sdk.discoverOAuthServerInfo(url, { fetchFn, ...(resourceMetadataUrl && { resourceMetadataUrl }) })
  )
  const { authorizationServerMetadata: authority, resourceMetadata } = found
  if (authority === undefined)
    return yield* new Trouble({ message: 'It offers no OAuth login. If it takes a key, put that in its "headers"' })
  if (options.client === undefined && authority.registration_endpoint === undefined) {
    const remedy = "Register an OAuth client with its operator, and give --client-id and --port"
    return yield* new Trouble({ message: `It does not let a program register itself. ${remedy}` })
  }
  yield* requireSecure(URL.parse(authority.authorization_endpoint), "Its login page")

  const { redirectUrl, state, visit } = yield* openCallback(options.port)
  const held: { client?: Sdk.StoredOAuthClientInformation; tokens?: Sdk.OAuthTokens; verifier?: string; page?: URL } = {
    ...(options.client && { client: { ...options.client, issuer: authority.issuer } })
  }
  const provider: Sdk.OAuthClientProvider = {
    redirectUrl,
    clientMetadata: {
      client_name: "Capstan",
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method:
        METHODS.find((method) => authority.token_endpoint_auth_methods_supported?.includes(method)) ?? "none"
    },
    // Its warnings quote the server, and each comes with an error that is reported.
    sdkLogger: { warn: () => {} },
    state: () => state,
    discoveryState: () => found,
    clientInformation: () => held.client,
    saveClientInformation: (client) => void (held.client = client),
    tokens: () => undefined,
    saveTokens: (tokens) => void (held.tokens = tokens),
    codeVerifier: () => held.verifier ?? "",
    saveCodeVerifier: (verifier) => void (held.verifier = verifier),
    redirectToAuthorization: (page) => void (held.page = page)
  }
  const scope = Sdk.computeScopeUnion(asked, options.scope)
  const step = (more: Partial<Sdk.AuthOptions>) =>
    attempt(() => Sdk.auth(provider, { serverUrl: url, fetchFn, ...(scope && { scope }), ...more }))

  yield* step({})
  const answer = held.page ? yield* visit(held.page) : new URLSearchParams()
  const { code, error = "it sent no code", error_description: why, iss } = Object.fromEntries(answer)
  if (code) yield* step({ authorizationCode: code, ...(iss && { iss }) })
  if (!held.tokens || !held.client)
    return yield* new Trouble({ message: `The login was refused: ${error}${why ? ` (${why})` : ""}` })
  const tokens = fromTokens(held.tokens, yield* Clock.currentTimeMillis)
  return { version: 1, ...tokens, resource: resourceMetadata?.resource, client: held.client, authority } satisfies Login
}, Effect.scoped)

/** Asks the authorization server to forget a login, if it offers that. */
export const revoke = ({ accessToken, authority, client, refreshToken }: Login) =>
  attempt(async () => {
    if (authority.revocation_endpoint === undefined) return
    const endpoint = Sdk.assertSecureTokenEndpoint(authority.revocation_endpoint)
    const [headers, body] = [new Headers(), new URLSearchParams({ token: refreshToken ?? accessToken })]
    const method = Sdk.selectClientAuthMethod(client, authority.token_endpoint_auth_methods_supported ?? [])
    const { client_id: id, client_secret: secret = "" } = client
    if (method === "client_secret_basic") headers.set("authorization", `Basic ${btoa(`${id}:${secret}`)}`)
    else body.set("client_id", id)
    if (method === "client_secret_post") body.set("client_secret", secret)
    const { ok, status } = await fetchFn(endpoint, { method: "POST", headers, body, redirect: "error" })
    if (!ok) throw new Error(`HTTP ${status}`)
  })
