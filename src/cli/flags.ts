/** The flags that commands share. Each is also a setting, so none has its default here. */
import * as Flag from "effect/cli/Flag"

const text = (name: string, metavar: string, description: string) =>
  Flag.String(name).pipe(Flag.withMetavar(metavar), Flag.withDescription(description), Flag.withDefault(undefined))

/** For a command that uses tapes. */
export const tapeFlags = {
  workspace: text(
    "workspace",
    "DIR",
    "The directory that the agent may read, and whose sessions these are (default .)"
  ),
  store: text("store", "STORE", "sqlite:FILE, jsonl:DIR or memory (default: SQLite in CAPSTAN_HOME)"),
  json: Flag.Boolean("json").pipe(Flag.withDescription("Print one JSON object a line"), Flag.withDefault(undefined))
}

/** For a command that takes turns. */
export const turnFlags = {
  model: text("model", "PROVIDER:ID", "The model (default: that of the first provider whose key is set)"),
  baseUrl: text("base-url", "URL", "The model's server, with its version segment, such as /v1"),
  session: text("session", "ID", "The session to continue or start (default: a fresh one)"),
  plugin: Flag.String("plugin").pipe(
    Flag.withMetavar("PATH"),
    Flag.withDescription("A module that exports a plugin, to load and activate; repeatable"),
    Flag.atLeast(0)
  ),
  ...tapeFlags
}

/** No flag's name holds a blank. */
const isProse = (arg: string) => /^-[^=]*\s/.test(arg)

/** Keeps a message a message. The parser would take "no" as the value of `--json`, and "- hi" as short flags. */
export const disambiguate = (args: ReadonlyArray<string>): ReadonlyArray<string> => {
  const end = args.includes("--") ? args.indexOf("--") : args.length
  const mixed = args.slice(0, end).map((arg) => (arg === "--json" ? "--json=true" : arg))
  return [...mixed.filter((arg) => !isProse(arg)), "--", ...mixed.filter(isProse), ...args.slice(end + 1)]
}
