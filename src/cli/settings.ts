/** Each setting is its flag, else its `CAPSTAN_*` variable, else its key in a `config.toml`, else the default. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import { homedir } from "node:os"
import { delimiter, join, resolve } from "node:path"
import { ConfigurationError } from "../core/Errors.ts"
import { overlayConfigs } from "../plugin/config.ts"
import { type ConfigFile, readConfigFile } from "./configFile.ts"
import { type FileSettings, readWorkspaceConfig } from "./workspaceConfig.ts"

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

type TextKey = "model" | "base-url" | "session" | "workspace" | "store"

/** The first of `files` that has the key gives it. */
const text = Effect.fnUntraced(function* (name: TextKey, flag: string | undefined, files: ReadonlyArray<FileSettings>) {
  // It is most likely a shell variable that nobody set.
  if (flag?.trim() === "") return yield* refuse(`--${name} is empty. Give it a value, or leave it out.`)
  const value = flag ?? (yield* variable(name))
  if (value !== undefined) return { value, base: "." }
  return files.flatMap(({ base, keys }) => (keys[name] ? [{ value: keys[name], base }] : []))[0]
})

/** `CAPSTAN_HOME`, and its trust store. */
export const resolveHome = Effect.map(variable("home"), (value = "~/.capstan") => {
  const home = pathOf({ value, base: "." })
  return { home, trust: join(home, "trust.json") }
})

/** The home and the workspace, with nothing in the workspace read. */
export const resolvePlaces = Effect.fnUntraced(function* (flags: Flags) {
  const { home, trust } = yield* resolveHome
  const file: FileSettings = { base: home, keys: yield* readConfigFile(join(home, "config.toml")) }
  const given = yield* text("workspace", flags.workspace, [file])
  return { home, trust, file, workspace: yield* realDirectory(pathOf(given ?? { value: ".", base: "." })) }
})

/** A bare word is never a path, so that no folder of an untrusted workspace can stand in for a plugin of that name. */
const isPath = ({ value }: Given) => /^[.~]|[\\/]|\.(m?[jt]s|toml)$/.test(value)

const pluginSettings = Effect.fnUntraced(function* (flags: Flags, files: ReadonlyArray<FileSettings>) {
  const values = flags.plugin?.length ? flags.plugin : (yield* variable("plugin"))?.split(delimiter).filter(Boolean)
  const from = values ? { base: ".", keys: { plugin: values } } : files.find(({ keys }) => keys.plugin)
  const given = from?.keys.plugin?.map((value) => ({ value, base: from.base })) ?? []
  const each = <Key extends keyof ConfigFile>(key: Key) =>
    files.map(({ keys }) => keys[key]).filter((value) => value !== undefined)
  const [allowed, ...limits] = each("enabled")
  return {
    paths: given.filter(isPath).map(pathOf),
    activate: [...given.filter((one) => !isPath(one)).map(({ value }) => value), ...each("activate").flat()],
    // One file can narrow what the other allows, and never widen it.
    enabled: allowed?.filter((name) => limits.every((limit) => limit.includes(name))),
    disabled: each("disabled").flat(),
    withoutBuiltins: each("without-builtins").flat(),
    strict: each("strict")[0],
    config: overlayConfigs(...each("plugins").toReversed())
  }
})

export const resolveSettings = Effect.fnUntraced(function* (flags: Flags) {
  const { file, ...places } = yield* resolvePlaces(flags)
  const files = [...(yield* readWorkspaceConfig(places)), file]
  return {
    /** `workspace` is a real path, which is also the namespace of its sessions. */
    ...places,
    model: (yield* text("model", flags.model, files))?.value,
    baseUrl: (yield* text("base-url", flags.baseUrl, files))?.value,
    session: (yield* text("session", flags.session, files))?.value,
    store: yield* text("store", flags.store, files),
    plugins: yield* pluginSettings(flags, files),
    json: flags.json ?? (yield* jsonVariable) ?? files.find(({ keys }) => "json" in keys)?.keys.json ?? false
  }
})

export type Settings = Effect.Success<ReturnType<typeof resolveSettings>>
