/** OAuth logins on disk: one private file for each server's URL, changed only under a lock. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { hash, randomUUID } from "node:crypto"
import * as Fs from "node:fs/promises"
import { dirname, join } from "node:path"
import { errorJson } from "../../../core/index.ts"
import { LOGIN_ENDING } from "../../secretFiles.ts"
import { Trouble } from "../Connection.ts"

const Text = Schema.optional(Schema.String)

/** The endpoints are those found at login, so a server cannot later direct the refresh token somewhere else. */
const Login = Schema.Struct({
  version: Schema.Literal(1),
  accessToken: Schema.String,
  refreshToken: Text,
  /** In milliseconds since 1970. It is a little before the access token expires. */
  refreshAt: Schema.optional(Schema.Finite),
  resource: Text,
  client: Schema.Struct({ client_id: Schema.String, client_secret: Text, token_endpoint_auth_method: Text }),
  authority: Schema.Struct({
    issuer: Schema.String,
    authorization_endpoint: Schema.String,
    token_endpoint: Schema.String,
    revocation_endpoint: Text,
    token_endpoint_auth_methods_supported: Schema.optional(Schema.mutable(Schema.Array(Schema.String)))
  })
})

export type Login = typeof Login.Type

export const secretsOf = ({ accessToken, client, refreshToken }: Login) =>
  [accessToken, refreshToken, client.client_secret].filter(Predicate.isString)

/** What an authorization server answers with. */
interface Tokens {
  readonly access_token: string
  readonly refresh_token?: string | undefined
  readonly expires_in?: number | undefined
}

export const fromTokens = ({ access_token, expires_in: seconds, refresh_token }: Tokens, now: number) => ({
  accessToken: access_token,
  refreshToken: refresh_token,
  refreshAt: seconds ? now + 1000 * Math.max(seconds - 60, seconds / 2) : undefined
})

/** A URL may hold a key, so only its hash is kept. */
export const loginFile = (folder: string, url: string) => {
  const [address = url] = (URL.parse(url)?.href ?? url).split("#")
  return join(folder, hash("sha256", address) + LOGIN_ENDING)
}

const onDisk = <A>(file: string, run: () => Promise<A>) =>
  Effect.tryPromise({
    try: run,
    catch: (cause) => new Trouble({ message: `Cannot use the login in ${file}: ${errorJson(cause).message}` })
  })

const decode = Schema.decodeUnknownEffect(Schema.fromJsonString(Login))

/** Gives `undefined` if there is none. A damaged file counts as none, since the remedy is the same: to log in. */
export const readLogin = (file: string) =>
  onDisk(file, () =>
    Fs.readFile(file, "utf8").catch((cause: unknown) =>
      Predicate.hasProperty(cause, "code") && cause.code === "ENOENT" ? undefined : Promise.reject(cause)
    )
  ).pipe(Effect.flatMap((text) => Effect.orElseSucceed(decode(text), () => undefined)))

/** Readers take no lock, so the file is replaced whole. */
export const writeLogin = (file: string, login: Login) =>
  onDisk(file, () => {
    const draft = join(dirname(file), randomUUID() + LOGIN_ENDING)
    return Fs.writeFile(draft, JSON.stringify(login), { flag: "wx", mode: 0o600, flush: true })
      .then(() => Fs.rename(draft, file))
      .finally(() => Fs.rm(draft, { force: true }))
  })

export const removeLogin = (file: string) => onDisk(file, () => Fs.rm(file, { force: true }))

/** For one request to an authorization server. */
export const REQUEST_MILLIS = 20_000

/** A lock is waited for longer than a request can take. That of a killed process lapses in ten seconds. */
const LOCKING = {
  realpath: false,
  stale: 10_000,
  retries: { retries: 600, factor: 1, minTimeout: 50 },
  // The default throws from a timer. The holder's tokens are still the newest, so it should go on to save them.
  onCompromised: () => {}
}

/** Runs `work` while no other process changes the file. It is not interrupted, which could lose a new refresh token. */
export const locked = <A, E, R>(file: string, work: Effect.Effect<A, E, R>) =>
  Effect.acquireUseRelease(
    onDisk(file, async () => {
      const { default: lockfile } = await import("proper-lockfile")
      await Fs.mkdir(dirname(file), { recursive: true, mode: 0o700 })
      return lockfile.lock(file, LOCKING)
    }),
    () => Effect.uninterruptible(work),
    (release) => Effect.ignore(Effect.tryPromise(() => release()))
  )
