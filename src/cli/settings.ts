/** Each setting is its flag, else its `CAPSTAN_*` variable, else its key in `config.toml`, else the default. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import { homedir } from "node:os"
import { delimiter, join, resolve } from "node:path"
import { ConfigurationError } from "../core/Errors.ts"
import { readConfigFile } from "./configFile.ts"

/** What a command line may set. */
export interface Flags {
  readonly model?: string | undefined
  readonly baseUrl?: string | undefined
  readonly session?: string | undefined
  readonly workspace?: string | undefined
  readonly store?: string | undefined
  readonly plugin?: ReadonlyArray<string> | undefined
  readonly json?: boolean | undefined
}

/** A setting's text, and the directory that a relative path in it starts from. */
export interface Given {
  readonly value: string
  readonly base: string
}

/** No shell expands a `~` in a file, or after `sqlite:`. */
export const pathOf = ({ base, value }: Given) =>
  /^~($|[\\/])/.test(value) ? join(homedir(), value.slice(1)) : resolve(base, value)

const refuse = (message: string) => new ConfigurationError({ message })

/** A blank variable is not set. */
const variable = (name: string) =>
  Config.String(`CAPSTAN_${name.toUpperCase().replace("-", "_")}`).pipe(
    Config.withDefault(""),
    Effect.map((value) => value.trim() || undefined),
    Effect.orDie
  )

const jsonVariable = Config.Boolean("CAPSTAN_JSON").pipe(
  Config.withDefault(undefined),
  Effect.mapError(() => refuse("CAPSTAN_JSON must be true or false."))
)

const realDirectory = Effect.fnUntraced(function* (path: string) {
  const fs = yield* FileSystem.FileSystem
  const [real, { type }] = yield* Effect.mapError(Effect.all([fs.realPath(path), fs.stat(path)]), ({ reason }) =>
    refuse(
      `The workspace ${path} ${reason._tag === "NotFound" ? "does not exist" : `cannot be used (${reason._tag})`}.`
    )
  )
  return type === "Directory" ? real : yield* refuse(`The workspace ${path} is not a directory.`)
})

export const resolveSettings = Effect.fnUntraced(function* (flags: Flags) {
  const home = pathOf({ value: (yield* variable("home")) ?? "~/.capstan", base: "." })
  const file = yield* readConfigFile(join(home, "config.toml"))

  const text = Effect.fnUntraced(function* (name: Exclude<keyof typeof file, "plugin" | "json">, flag?: string) {
    // It is most likely a shell variable that nobody set.
    if (flag?.trim() === "") return yield* refuse(`--${name} is empty. Give it a value, or leave it out.`)
    const value = flag ?? (yield* variable(name))
    if (value !== undefined) return { value, base: "." }
    return file[name] ? { value: file[name], base: home } : undefined
  })

  const plugins = flags.plugin?.length ? flags.plugin : (yield* variable("plugin"))?.split(delimiter).filter(Boolean)
  return {
    home,
    model: (yield* text("model", flags.model))?.value,
    baseUrl: (yield* text("base-url", flags.baseUrl))?.value,
    session: (yield* text("session", flags.session))?.value,
    /** A real path, which is also the namespace of its sessions. */
    workspace: yield* realDirectory(pathOf((yield* text("workspace", flags.workspace)) ?? { value: ".", base: "." })),
    store: yield* text("store", flags.store),
    plugins: (plugins ?? file.plugin ?? []).map((value) => pathOf({ value, base: plugins ? "." : home })),
    json: flags.json ?? (yield* jsonVariable) ?? file.json ?? false
  }
})

export type Settings = Effect.Success<ReturnType<typeof resolveSettings>>
