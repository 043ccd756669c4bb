/** What `capstan mcp login` and `logout` do. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Config } from "../../builtin/mcp/config.ts"
import { Trouble } from "../../builtin/mcp/Connection.ts"
import { hasOwnAuthorization } from "../../builtin/mcp/oauth/bearer.ts"
import { locked, loginFile, readLogin, removeLogin, writeLogin } from "../../builtin/mcp/oauth/logins.ts"
import { fillVariables } from "../../builtin/mcp/variables.ts"
import { InvalidInput } from "../../core/Errors.ts"
import { didYouMean } from "../../core/text/nearest.ts"
import { concealer } from "../../provider/index.ts"
import { loginsIn } from "../plugins/hostConfig.ts"
import { oneLine } from "../render/text.ts"
import { variable } from "../config/setting.ts"
import { resolveSettings } from "../config/settings.ts"
import { print } from "../terminal.ts"
import { authorize, revoke } from "./authorize.ts"

interface Target {
  /** An alias, or a URL. */
  readonly server: string
  readonly workspace: string | undefined
}

interface Input extends Target {
  readonly clientId: string | undefined
  readonly scope: string | undefined
  readonly port: string | undefined
}

const refuse = (message: string) => new InvalidInput({ message })

const find = Effect.fnUntraced(function* ({ server, workspace }: Target) {
  const { home, plugins } = yield* resolveSettings({ workspace })
  const servers = plugins.config["mcp"] ?? {}
  const isUrl = /^https?:\/\//i.test(server)
  const name = isUrl ? (URL.parse(server)?.host ?? "that address") : `"${server}"`
  if (!isUrl && !Object.hasOwn(servers, server)) {
    const advice = didYouMean(server, Object.keys(servers)) || ' Add it with "capstan mcp add".'
    return yield* refuse(`There is no MCP server named ${name}.${advice}`)
  }
  const { filled, secrets } = yield* Schema.decodeUnknownEffect(Config.schema)({
    [server]: isUrl ? { url: server } : servers[server]
  }).pipe(
    Effect.flatMap((config) => fillVariables(config[server] ?? {})),
    Effect.mapError(({ message }) => refuse(`The MCP server ${name} cannot be used. ${message}.`))
  )
  const { headers, url } = filled
  if (url === undefined) return yield* refuse(`The MCP server ${name} has no "url", so it has no login.`)
  return { name, url, headers, secrets, file: loginFile(loginsIn(home), url) }
})

export const logIn = Effect.fnUntraced(function* ({ clientId, port = "0", scope, ...target }: Input) {
  if (!/^\d+$/.test(port) || Number(port) > 65_535) return yield* refuse("--port must be a number up to 65535.")
  const { file, headers, name, secrets, url } = yield* find(target)
  if (hasOwnAuthorization(headers))
    return yield* refuse(
      `The MCP server ${name} has an Authorization header, which a login does not replace. Remove it first.`
    )
  const secret = yield* variable("mcp-client-secret")
  const client = clientId === undefined ? undefined : { client_id: clientId, client_secret: secret }
  const conceal = concealer([...secrets, secret ?? ""])
  yield* authorize(url, headers, { client, scope, port: Number(port) }).pipe(
    Effect.flatMap((login) => locked(file, writeLogin(file, login))),
    Effect.mapError(({ message }) => new Trouble({ message: `Cannot log in to ${name}. ${conceal(message)}.` }))
  )
  yield* print(`Logged in to ${oneLine(name)}.\n`)
})

export const logOut = Effect.fnUntraced(function* (target: Target) {
  const { file, name } = yield* find(target)
  const login = yield* locked(file, Effect.tap(readLogin(file), removeLogin(file)))
  if (login === undefined) return yield* print(`You were not logged in to ${oneLine(name)}.\n`)
  yield* Effect.catch(revoke(login), ({ message }) =>
    Effect.logWarning(`The tokens are deleted here, but the server could not be told to revoke them: ${message}`)
  )
  yield* print(`Logged out of ${oneLine(name)}.\n`)
})
