/** All the settings of a command. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import { identity } from "effect/Function"
import { delimiter, join } from "node:path"
import { pathFrom } from "../../builtin/paths.ts"
import { Mode } from "../../builtin/permissions/plugin.ts"
import { type Configs, overlayConfigs } from "../../plugin/config.ts"
import { readWorkspaceServers } from "../mcp/workspaceServers.ts"
import { type ModelFlags, resolveModelOptions } from "../model/options.ts"
import { type ConfigFile, readConfigFile } from "./configFile.ts"
import { type Bear, choiceOf, type Given, refuse, sourced, text, tokensOf, variable, variableOf } from "./setting.ts"
import { type FileSettings, readWorkspaceConfig } from "./workspaceConfig.ts"

/** What a command line may set. */
export interface Flags extends ModelFlags {
  readonly model?: string | undefined
  readonly baseUrl?: string | undefined
  readonly session?: string | undefined
  readonly continue?: boolean | undefined
  readonly workspace?: string | undefined
  readonly store?: string | undefined
  readonly permission?: string | undefined
  readonly sandbox?: string | undefined
  readonly contextTokens?: string | undefined
  readonly plugin?: ReadonlyArray<string> | undefined
  readonly json?: boolean | undefined
}

/** No shell expands a `~` in a file, or after `sqlite:`. */
export const pathOf = ({ base, value }: Given) => pathFrom(base, value)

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

/** `CAPSTAN_HOME`, and its trust store. */
export const resolveHome = Effect.map(variable("home"), (value) => {
  const home = pathOf({ value: value ?? "~/.capstan", base: "." })
  const source = value === undefined ? undefined : { value, base: ".", from: variableOf("home") }
  return { home, trust: join(home, "trust.json"), source }
})

/** The home and the workspace, with nothing in the workspace read. */
export const resolvePlaces = Effect.fnUntraced(function* (flags: Flags, bear: Bear = identity) {
  const { home, source, trust } = yield* resolveHome
  const path = join(home, "config.toml")
  const file: FileSettings = { path, base: home, keys: (yield* bear(readConfigFile(path))) ?? {} }
  const given = yield* text("workspace", flags.workspace, [file])
  const named = given && (yield* bear(realDirectory(pathOf(given))))
  const workspace = named ?? (yield* realDirectory(pathOf({ value: ".", base: "." })))
  return { home, trust, file, workspace, sources: { home: source, workspace: named === undefined ? undefined : given } }
})

/** A bare word is never a path, so that no folder of an untrusted workspace can stand in for a plugin of that name. */
const isPath = ({ value }: Given) => /^[.~]|[\\/]|\.(m?[jt]s|toml)$/.test(value)

const pluginSettings = Effect.fnUntraced(function* (
  flags: Flags,
  files: ReadonlyArray<FileSettings>,
  servers: Configs | undefined
) {
  const values = flags.plugin?.length ? flags.plugin : (yield* variable("plugin"))?.split(delimiter).filter(Boolean)
  const from = values ? { base: ".", keys: { plugin: values } } : files.find(({ keys }) => keys.plugin)
  const given = from?.keys.plugin?.map((value) => ({ value, base: from.base })) ?? []
  const each = <Key extends keyof ConfigFile>(key: Key) =>
    files.map(({ keys }) => keys[key]).filter((value) => value !== undefined)
  const [allowed, ...limits] = each("enabled")
  return {
    given,
    source: sourced("plugin", flags.plugin?.[0], values?.join(), files),
    paths: given.filter(isPath).map(pathOf),
    activate: [...given.filter((one) => !isPath(one)).map(({ value }) => value), ...each("activate").flat()],
    // One file can narrow what the other allows, and never widen it.
    enabled: allowed?.filter((name) => limits.every((limit) => limit.includes(name))),
    disabled: each("disabled").flat(),
    withoutBuiltins: each("without-builtins").flat(),
    strict: each("strict")[0],
    // The servers of `.mcp.json` come over the home's config, and under the workspace's own.
    config: overlayConfigs(
      ...files
        .map(({ keys }) => keys.plugins)
        .toReversed()
        .toSpliced(1, 0, servers)
    )
  }
})

const pricesIn = (files: ReadonlyArray<FileSettings>) =>
  Object.fromEntries(
    files
      .toReversed()
      .flatMap(({ keys }) => Object.entries(keys.prices ?? {}))
      .map(([model, price]) => [model, { ...price, cacheRead: price["cache-read"], cacheWrite: price["cache-write"] }])
  )

/** A store's path may be relative. */
const storeFromAnywhere = ({ base, value }: Given) =>
  value.replace(
    /^(\s*(?:sqlite|jsonl):)(.+)$/is,
    (_, scheme: string, path: string) => scheme + pathOf({ base, value: path })
  )

/** As flags, the settings that another command would not find in a file. */
const flagToCarry = (name: string, given: Given | undefined, spell = ({ value }: Given) => value) =>
  given?.base === "." ? [[name, spell(given)] as const] : []

export const resolveSettings = Effect.fnUntraced(function* (flags: Flags, bear: Bear = identity) {
  const { file, sources, ...places } = yield* resolvePlaces(flags, bear)
  const files: ReadonlyArray<FileSettings> = [...((yield* bear(readWorkspaceConfig(places))) ?? []), file]
  const model = yield* text("model", flags.model, files)
  const baseUrl = yield* text("base-url", flags.baseUrl, files)
  const { sources: modelSources, ...modelOptions } = yield* resolveModelOptions(flags, files, bear)
  const store = yield* text("store", flags.store, files)
  const permission = yield* text("permission", flags.permission, files)
  const sandbox = yield* text("sandbox", flags.sandbox, files)
  const contextTokens = yield* text("context-tokens", flags.contextTokens, files)
  const session = yield* text("session", flags.session, files)
  if (flags.continue && flags.session !== undefined)
    return yield* refuse("--continue and --session each choose the session. Give only one.")
  const limits = files.reduceRight<ConfigFile["limits"] & {}>((under, { keys }) => ({ ...under, ...keys.limits }), {})
  const json = flags.json ?? (yield* bear(jsonVariable))
  const { given, source: plugin, ...plugins } = yield* pluginSettings(flags, files, yield* readWorkspaceServers(places))
  return {
    /** `workspace` is a real path, which is also the namespace of its sessions. */
    ...places,
    model: model?.value,
    baseUrl: baseUrl?.value,
    ...modelOptions,
    session: session?.value,
    /** `--continue`, which comes over a session that a variable or a file names. */
    continues: flags.continue === true,
    store,
    permission: permission && (yield* bear(choiceOf("permission", Mode.literals, permission))),
    sandbox: sandbox?.value,
    contextTokens: contextTokens
      ? yield* bear(tokensOf("context-tokens", 1000, contextTokens))
      : limits["context-tokens"],
    budget: files.find(({ keys }) => keys.budget)?.keys.budget,
    limits,
    gateway: files.reduceRight<ConfigFile["gateway"] & {}>((under, { keys }) => ({ ...under, ...keys.gateway }), {}),
    prices: pricesIn(files),
    plugins,
    json: json ?? files.find(({ keys }) => "json" in keys)?.keys.json ?? false,
    /** The workspace's, if it is read, and then the home's. */
    files,
    /** Each setting that has a variable, as it was given. */
    sources: {
      ...sources,
      ...{ model, "base-url": baseUrl, session, store, permission, sandbox, "context-tokens": contextTokens, plugin },
      ...modelSources,
      json: sourced("json", flags.json, json?.toString(), files)
    },
    carried: [
      ["workspace", places.workspace] as const,
      ...flagToCarry("store", store, storeFromAnywhere),
      ...flagToCarry("model", model),
      ...flagToCarry("base-url", baseUrl),
      ...flagToCarry("effort", modelSources.effort),
      ...flagToCarry("max-tokens", modelSources["max-tokens"]),
      ...(flags.fallback ?? []).map((value) => ["fallback", value] as const),
      ...flagToCarry("permission", permission),
      ...flagToCarry("sandbox", sandbox),
      ...flagToCarry("context-tokens", contextTokens),
      ...given.flatMap((each) => flagToCarry("plugin", each, isPath(each) ? pathOf : undefined))
    ]
  }
})

export type Settings = Effect.Success<ReturnType<typeof resolveSettings>> & {
  /** The sessions may be other people's, so they get neither the operator's personal files nor their rules. */
  readonly isShared?: boolean
}
