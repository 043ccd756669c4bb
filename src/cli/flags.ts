/** The flags that commands share. Each is also a setting, so none has its default here. */
import * as Flag from "effect/cli/Flag"
import { parseArgs } from "node:util"

export const text = (name: string, metavar: string, description: string) =>
  Flag.String(name).pipe(Flag.withMetavar(metavar), Flag.withDescription(description), Flag.withDefault(undefined))

export const toggle = (name: string, description: string) =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(undefined))

export const workspace = text(
  "workspace",
  "DIR",
  "The directory that the agent works in, and whose sessions and plugins these are (default .)"
)

const json = toggle("json", "Print one JSON object a line")

export const repeatable = (name: string, metavar: string, description: string) =>
  Flag.String(name).pipe(Flag.withMetavar(metavar), Flag.withDescription(`${description}; repeatable`), Flag.atLeast(0))

const plugin = repeatable("plugin", "PATH", "A plugin to load and activate, or the name of a loaded one to activate")

/** For a command that loads plugins. */
export const pluginFlags = { plugin, workspace, json }

/** For a command that uses tapes. */
export const tapeFlags = {
  store: text("store", "STORE", "sqlite:FILE, jsonl:DIR, postgres://... or memory (default: SQLite in CAPSTAN_HOME)"),
  ...pluginFlags
}

/** For a command that takes turns. */
export const turnFlags = {
  model: text("model", "PROVIDER:ID", "The model (default: that of the first provider whose key is set)"),
  baseUrl: text("base-url", "URL", "The model's server, with its version segment, such as /v1"),
  effort: text("effort", "LEVEL", "How much the model reasons: none, minimal, low, medium, high, xhigh or max"),
  maxTokens: text("max-tokens", "N", "The most tokens in one reply (default: the model's own limit)"),
  header: repeatable("header", "NAME:VALUE", "A header for the model's server, in which ${VARIABLE} is filled in"),
  body: text("body", "JSON", "More fields for each request to the model's server"),
  fallback: repeatable("fallback", "PROVIDER:ID", "A model to try when those before it have failed"),
  session: text("session", "ID", "The session to continue or start (default: a fresh one)"),
  permission: text("permission", "MODE", "ask (the default), accept-edits or allow-all"),
  sandbox: text("sandbox", "NAME", "Where tools run: bubblewrap, a plugin's sandbox, or none (the default)"),
  contextTokens: text(
    "context-tokens",
    "N",
    "How many tokens the model's context holds (default: its known size, else 128000)"
  ),
  ...tapeFlags
}

/** For `run` and `chat`. */
export const conversationFlags = {
  ...turnFlags,
  continue: toggle("continue", "Go on with your latest session in the workspace").pipe(Flag.withAlias("c"))
}

const { session: _, json: __, ...sessionless } = turnFlags

/** For a command that serves many sessions, and prints none of their turns. */
export const serviceFlags = sessionless

const TOGGLES = new Set([
  "--json",
  "--write",
  "--list",
  "--yes",
  "--diff",
  "--read-only",
  "--continue",
  "--fresh",
  "--dry-run",
  "--children"
])

/** No flag's name holds a blank. */
const isProse = (arg: string) => /^-[^=]*\s/.test(arg)

/** Keeps a message a message. The parser would take "no" as the value of `--json`, and "- hi" as short flags. */
export const disambiguate = (args: ReadonlyArray<string>): ReadonlyArray<string> => {
  const end = args.includes("--") ? args.indexOf("--") : args.length
  const mixed: Array<string> = []
  for (const arg of args.slice(0, end).map((arg) => (arg === "-c" ? "--continue" : arg))) {
    const isValue = isProse(arg) && /^--[\w-]+$/.test(mixed.at(-1) ?? "")
    mixed.push(isValue ? `${mixed.pop()}=${arg}` : TOGGLES.has(arg) ? `${arg}=true` : arg)
  }
  return [...mixed.filter((arg) => !isProse(arg)), "--", ...mixed.filter(isProse), ...args.slice(end + 1)]
}

const STRING = { type: "string" } as const

/** Finds the command's name. What follows it is a plugin's own, so `--plugin` and `--workspace` may come before. */
export const splitAtCommand = (args: ReadonlyArray<string>) => {
  const options = { plugin: STRING, workspace: STRING, "log-level": STRING, completions: STRING }
  const { tokens } = parseArgs({ args, options, strict: false, tokens: true })
  const command = tokens.find((token) => token.kind === "positional")
  const leading = tokens
    .filter((token) => token.kind === "option")
    .filter(({ index }) => index < (command?.index ?? Infinity))
  const ours = leading.filter(({ name, value }) => (name === "plugin" || name === "workspace") && value !== undefined)
  const taken = new Set(ours.flatMap(({ index, inlineValue }) => (inlineValue ? [index] : [index, index + 1])))
  const valuesOf = (flag: string) => ours.flatMap(({ name, value = "" }) => (name === flag ? [value] : []))
  return {
    name: command?.value,
    flags: { plugin: valuesOf("plugin"), workspace: valuesOf("workspace").at(-1) },
    rest: args.filter((_, index) => !taken.has(index)),
    needsNoPlugins: leading.some(({ name }) => ["version", "v", "completions"].includes(name))
  }
}
