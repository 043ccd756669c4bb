/** Reads the JSON in which READMEs and other clients describe MCP servers. No message quotes a value: it may be a key. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import * as jsonc from "jsonc-parser"
import { homedir } from "node:os"
import { sep } from "node:path"
import { Config, GOES_WITH, type Settings } from "../../builtin/mcp/config.ts"
import { looksSecret } from "../../builtin/shell/variables.ts"

type Table = Readonly<Record<string, unknown>>

/** It may be in a Markdown fence, or be a fragment such as `"name": {...},` with no braces around it. */
const parse = (given: string) => {
  const text = given.replace(/^\uFEFF|^[ \t]*```.*/gm, "")
  const scanner = jsonc.createScanner(text, true)
  scanner.scan()
  const isFragment = text[scanner.getTokenOffset()] === '"'
  const whole = isFragment ? `{${text}\n}` : text
  const errors: Array<jsonc.ParseError> = []
  const json: unknown = jsonc.parse(whole, errors, { allowTrailingComma: true, allowEmptyContent: true })
  const [first] = errors
  if (first === undefined) return Effect.succeed(json ?? {})
  const why = jsonc
    .printParseErrorCode(first.error)
    .replace(/\B[A-Z]/g, " $&")
    .toLowerCase()
  return Effect.fail(`it is not valid JSON: ${why} on line ${whole.slice(0, first.offset).split("\n").length}.`)
}

/** Other clients' names for Capstan's keys. */
const SYNONYMS = new Map(
  Object.entries({
    serverUrl: "url",
    httpUrl: "url",
    environment: "env",
    includeTools: "tools",
    transport: "type",
    transportType: "type"
  })
)

const isServer = (value: Table) =>
  Object.entries(value).some(
    ([key, each]) => ["command", "url"].includes(SYNONYMS.get(key) ?? key) && !Predicate.isObject(each)
  )

const WRAPPERS = ["mcpServers", "servers", "mcp", "context_servers"]

/** Each server under its name. One that stands alone has the name in its "name", or else "". */
const entriesIn = (json: Table): ReadonlyArray<readonly [string, unknown]> => {
  if (isServer(json)) return [[Predicate.isString(json.name) ? json.name : "", json]]
  const inner = WRAPPERS.map((key) => json[key]).find((value) => Predicate.isObject(value) && !isServer(value))
  return Predicate.isObject(inner) ? entriesIn(inner) : Object.entries(json).filter(([key]) => key !== "$schema")
}

/** A server may not say where logins are kept. */
const KEPT = [
  "command",
  "args",
  "cwd",
  "env",
  "plain-env",
  "url",
  "headers",
  "enabled",
  "tools",
  "trust-hints",
  "timeout",
  "start-timeout"
]
const UNDERSTOOD = [...KEPT, "type", "disabled", "name", "description", "gallery", "version"]

const isEmpty = (value: unknown) => value === null || (typeof value === "object" && Object.keys(value).length === 0)

/** Rewrites other clients' spellings of a variable. */
const withVariablesRewritten = (text: string, workspace: string, notes: Set<string>) => {
  const known = new Map(Object.entries({ workspaceFolder: workspace, userHome: homedir(), pathSeparator: sep }))
  return text.replace(/\$\{(?:(env|input):)?([\w.-]+)\}/g, (whole, kind: string | undefined, name: string) => {
    if (kind !== "input") return kind === "env" ? `\${${name}}` : (known.get(name) ?? whole)
    const variable = name.toUpperCase().replace(/\W|^(?=\d)/g, "_")
    notes.add(`takes its input "${name}" from the variable ${variable}`)
    return `\${${variable}}`
  })
}

const SETTING =
  /(^|_)(DIR|DIRECTORY|DIRECTORIES|FOLDER|PATH|FILE|ROOT|HOME|HOST|REGION|ENV|LEVEL|MODE|MODEL|PROFILE)S?$/i

/** Whether a variable is plainly no secret: its name says so, or it is a site's address, and it takes in no secret. */
const isPlain = (value: string, name: string) =>
  ![name, ...(value.match(/(?<=\$\{)\w+/g) ?? [])].some((each) => looksSecret(each, value)) &&
  !/[@?=]/.test(value) &&
  (SETTING.test(name) || /^https?:\/\/[\w.:-]+\/?$/.test(value))

/** Other clients have only `env`, whose values Capstan cuts out of results. That would spoil every path and link. */
const withPlainEnv = ({ env: given = {}, ...rest }: Settings): Settings => {
  const env = Record.filter(given, (value, name) => !isPlain(value, name))
  const plain = { ...rest["plain-env"], ...Record.filter(given, isPlain) }
  return { ...rest, ...(!isEmpty(env) && { env }), ...(!isEmpty(plain) && { "plain-env": plain }) }
}

const decode = Schema.decodeUnknownEffect(Config.schema)
const listIssues = SchemaIssue.makeFormatterStandardSchemaV1()

/** One server as Capstan's settings, with a note of each thing that is not taken as it stands. */
const convert = Effect.fnUntraced(function* (entry: unknown, workspace: string) {
  if (!Predicate.isObject(entry) || !isServer(entry)) return yield* Effect.fail('it needs a "command" or a "url"')
  const given = Record.mapKeys(
    Record.filter(entry, (value) => !isEmpty(value)),
    (key) => SYNONYMS.get(key) ?? key
  )
  const { args = [], command, disabled, timeout, tools, type = "stdio" } = given
  if (!Predicate.isString(type) || !/^(stdio|local|remote|sse|(streamable[-_]?)?http)$/i.test(type))
    return yield* Effect.fail('its "type" must be "stdio" or "http"')
  const notes = new Set(
    Object.keys(given).flatMap((key) => (UNDERSTOOD.includes(key) ? [] : `has "${key}", which Capstan does not use`))
  )
  if (/^sse$/i.test(type)) notes.add('has the type "sse", and works only if its address speaks streamable HTTP too')

  const text = (value: unknown) =>
    ["string", "number", "boolean"].includes(typeof value)
      ? withVariablesRewritten(String(value), workspace, notes)
      : value
  const texts = (value: unknown) =>
    Array.isArray(value) ? value.map(text) : Predicate.isObject(value) ? Record.map(value, text) : value
  // A command line in one string, as "npx -y pkg", is split. A path with a space in it is not.
  const isLine = Predicate.isString(command) && isEmpty(args) && /^[\w-]+ [^"']+$/.test(command)
  const [program, ...first] = isLine ? command.trim().split(/ +/) : [command].flat()
  const fields: Table = {
    ...Record.map(given, (value) => (Predicate.isString(value) ? text(value) : texts(value))),
    command: text(program),
    ...(first.length > 0 && { args: texts([first, args].flat()) }),
    ...(disabled === true && { enabled: false }),
    // Some clients count it in seconds, and some in milliseconds.
    ...(Predicate.isNumber(timeout) && timeout > 3600 && { timeout: timeout / 1000 }),
    ...(Array.isArray(tools) && tools.includes("*") && { tools: undefined })
  }
  const server = Record.filter(fields, (value, key) => value !== undefined && KEPT.includes(key))
  for (const [key, needed] of Object.entries(GOES_WITH)) {
    if (!(key in server) || needed in server) continue
    delete server[key]
    notes.add(`has "${key}", which is not used without "${needed}"`)
  }
  const config = yield* Effect.mapError(decode({ server }), ({ issue }) => {
    const [{ message, path = [] } = { message: "" }] = listIssues(issue).issues
    return path.length > 1 ? `its "${path.slice(1).map(String).join(".")}" is wrong. ${message}` : message
  })
  return { settings: withPlainEnv(config["server"] ?? {}), notes }
})

/** The sound servers, and a sentence about each of the others. It fails with a sentence if the text cannot be read. */
export const serversIn = Effect.fnUntraced(function* (text: string, workspace: string, name?: string) {
  const json = yield* parse(text)
  if (!Predicate.isObject(json)) return yield* Effect.fail('it must be a JSON object, such as {"mcpServers": {...}}.')
  const entries = entriesIn(json)
  if (name !== undefined && entries.length > 1) return yield* Effect.fail("it has several servers, so give no NAME.")
  const servers = new Map<string, Settings>()
  const [faults, notes] = [new Array<string>(), new Array<string>()]
  for (const [own, entry] of entries) {
    const alias = name ?? own
    if (alias.trim() === "") return yield* Effect.fail("its server has no name. Give one.")
    yield* Effect.match(convert(entry, workspace), {
      onFailure: (why) => faults.push(`The MCP server "${alias}" cannot be used: ${why}.`),
      onSuccess: (made) => {
        servers.set(alias, made.settings)
        return notes.push(...Array.from(made.notes, (note) => `The MCP server "${alias}" ${note}.`))
      }
    })
  }
  return { servers: Object.fromEntries(servers), faults, notes }
})
