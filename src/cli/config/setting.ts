/** One setting is its flag, else its `CAPSTAN_*` variable, else its key in a `config.toml`. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import { ConfigurationError } from "../../core/Errors.ts"
import type { FileSettings } from "./workspaceConfig.ts"

/** A setting's text, and the directory that a relative path in it starts from. */
export interface Given {
  readonly value: string
  readonly base: string
}

/** The same, with the flag, variable or file that it came from. */
export interface Sourced extends Given {
  readonly from: string
}

/** Has a say in what a setting that cannot be used does. If it gives nothing in its place, the default applies. */
export type Bear = <A, E, R>(reading: Effect.Effect<A, E, R>) => Effect.Effect<A | undefined, E, R>

export const refuse = (message: string) => new ConfigurationError({ message })

export const variableOf = (name: string) => `CAPSTAN_${name.toUpperCase().replaceAll("-", "_")}`

/** A blank variable is not set. */
export const variable = (name: string) =>
  Config.String(variableOf(name)).pipe(
    Config.withDefault(""),
    Effect.map((value) => value.trim() || undefined),
    Effect.orDie
  )

type TextKey =
  | "model"
  | "base-url"
  | "session"
  | "workspace"
  | "store"
  | "permission"
  | "sandbox"
  | "context-tokens"
  | "effort"
  | "max-tokens"

/** An empty flag is most likely a shell variable that nobody set. */
export const refuseEmpty = (name: string, flag: string | undefined) =>
  flag?.trim() === "" ? Effect.fail(refuse(`--${name} is empty. Give it a value, or leave it out.`)) : Effect.void

/** `value` is the flag's or the variable's. With neither, the first of `files` that has the key gives it. */
export const sourced = (
  name: TextKey | "plugin" | "json",
  flag: unknown,
  value: string | undefined,
  files: ReadonlyArray<FileSettings>
): Sourced | undefined => {
  if (value !== undefined) return { value, base: ".", from: flag === undefined ? variableOf(name) : `--${name}` }
  const file = files.find(({ keys }) => (keys[name] ?? "") !== "")
  return file && { value: String(file.keys[name]), base: file.base, from: file.path }
}

export const text = Effect.fnUntraced(function* (
  name: TextKey,
  flag: string | undefined,
  files: ReadonlyArray<FileSettings>
) {
  yield* refuseEmpty(name, flag)
  const value = flag ?? (yield* variable(name))
  return sourced(name, flag, value, files)
})

export const wrong = (name: TextKey, wanted: string) =>
  refuse(`--${name}, ${variableOf(name)} or "${name}" in config.toml must be ${wanted}.`)

const MOST_TOKENS = 1_000_000_000

export const tokensOf = (name: TextKey, fewest: number, { value }: Given) =>
  /^\d+$/.test(value.trim()) && Number(value) >= fewest && Number(value) <= MOST_TOKENS
    ? Effect.succeed(Number(value))
    : Effect.fail(wrong(name, `a whole number from ${fewest} to ${MOST_TOKENS}, in digits`))

export const choiceOf = <A extends string>(name: TextKey, choices: ReadonlyArray<A>, { value }: Given) => {
  const chosen = choices.find((each) => each === value.trim().toLowerCase())
  return chosen ? Effect.succeed(chosen) : Effect.fail(wrong(name, `one of: ${choices.join(", ")}`))
}
