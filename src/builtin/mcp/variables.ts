/** Fills `${NAME}` in a server's settings from the host's variables, and finds what in them is secret. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import type { Settings } from "./config.ts"
import { Trouble } from "./Connection.ts"
import type { Bearer } from "./oauth/bearer.ts"

/** `${NAME}`, or `${NAME:-default}`. */
const VARIABLE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g

const namesIn = (texts: ReadonlyArray<string>) => texts.flatMap((text) => Array.from(text.matchAll(VARIABLE)))

const read = ([whole, name = "", fallback]: RegExpExecArray) =>
  Effect.mapBoth(fallback === undefined ? Config.String(name) : Config.withDefault(Config.String(name), ""), {
    onSuccess: (value) => [whole, value || (fallback ?? "")] as const,
    onFailure: () => new Trouble({ message: `Its config names the variable ${name}, which is not set` })
  })

/** A server may echo `Bearer TOKEN` without its scheme. */
const withToken = (header: string) => [header.trim(), header.trim().replace(/^\S+\s+/, "")]

const secretsIn = (url: URL | null) => (url === null ? [] : [url.password, ...url.searchParams.values()])

export const fillVariables = Effect.fnUntraced(function* (given: Settings) {
  const { args = [], command, cwd, env = {}, headers = {}, "plain-env": plain = {}, url } = given
  const secretNames = namesIn([url ?? "", ...Object.values(env), ...Object.values(headers)])
  const names = [...secretNames, ...namesIn([command ?? "", cwd ?? "", ...args, ...Object.values(plain)])]
  const values = new Map(yield* Effect.forEach(names, read))
  const fill = (text: string) => text.replace(VARIABLE, (whole) => values.get(whole) ?? "")
  const filled = {
    command: command && fill(command),
    args: args.map(fill),
    cwd: cwd && fill(cwd),
    env: Record.map({ ...plain, ...env }, fill),
    url: url && fill(url),
    headers: Record.map(headers, fill)
  }
  const secrets = [
    ...secretNames.map(([whole]) => values.get(whole) ?? ""),
    ...Object.values(env).map(fill),
    ...Object.values(filled.headers).flatMap(withToken),
    ...secretsIn(URL.parse(filled.url ?? ""))
  ]
  return { filled, secrets }
})

/** How to reach a server outside this process. */
export type Address = Effect.Success<ReturnType<typeof fillVariables>>["filled"] & Partial<Pick<Bearer, "authorize">>
