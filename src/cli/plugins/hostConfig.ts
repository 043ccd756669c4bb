/** What the CLI knows and the built-ins do not, as config that is laid over the user's. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { mkdirSync } from "node:fs"
import { join } from "node:path"
import { fs, mcp, permissions, skills, workspace as instructions } from "../../builtin/index.ts"
import { overlayConfigs } from "../../plugin/config.ts"
import { isTrusted } from "../../plugin/load/Trust.ts"
import { isSandboxed } from "../config/environment.ts"
import { pathOf, type Settings } from "../config/settings.ts"
import { type Access, placeOf } from "../config/store.ts"

/** Where other agents keep a user's set-up. A process with no home folder in its environment has none. */
export const inUserHome = (...paths: ReadonlyArray<string>) => {
  const folder = process.env["HOME"] || process.env["USERPROFILE"]
  return folder ? paths.map((path) => join(folder, path)) : []
}

/** A relative path starts from the home, as a workspace is anyone's. */
const pathsFromHome = (home: string, ...values: ReadonlyArray<unknown>) =>
  values.flat().map((value) => (Predicate.isString(value) ? pathOf({ value, base: home }) : value))

/** The operator's folders come after the home's own. */
const skillsOf = ({ home, isShared, plugins: { config }, trust }: Settings) => {
  const {
    userDirs = [],
    sharedDirs = isShared ? [] : inUserHome(".claude/skills", ".agents/skills"),
    ...rest
  } = config[skills.name] ?? {}
  return {
    trust,
    repository: true,
    workspaceDirs: [".claude/skills", ".agents/skills", ".capstan/skills"],
    ...rest,
    sharedDirs: pathsFromHome(home, sharedDirs),
    userDirs: pathsFromHome(home, "skills", userDirs)
  }
}

const instructionsOf = ({ home, isShared, plugins: { config } }: Settings) => {
  const own = isShared ? [] : [...inUserHome(".claude/CLAUDE.md"), "AGENTS.md"]
  const { personal = own, ...rest } = config[instructions.name] ?? {}
  const files = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", ...(isShared ? [] : ["CLAUDE.local.md"])]
  return { files, imports: true, ...rest, personal: pathsFromHome(home, personal) }
}

/** Each may be a link into a workspace, such as a repository of dotfiles. */
export const IN_HOME = [".", "config.toml", "trust.json", "trusted-mcp", "package.json", "plugins", "agents"]

/** An agent that could change what the next command reads could give itself any right. */
const filesOf = ({ home, plugins: { config, paths }, store }: Settings) => {
  const own = [...IN_HOME.map((name) => join(home, name)), ...paths, ...placeOf(store)]
  const { overwrite = "read", sensitive = [] } = config[fs.name] ?? {}
  return { overwrite, sensitive: [sensitive, own].flat() }
}

const isRelative = (word: unknown) => Predicate.isString(word) && /^\.\.?($|[\\/])/.test(word)

/** `npx` and `python -m` look in their directory first, and a server starts with no question asked. */
const serversOf = Effect.fnUntraced(function* (settings: Settings, access: Access) {
  const { home, plugins, trust, workspace } = settings
  const unplaced = Object.entries(plugins.config[mcp.name] ?? {}).flatMap(([alias, server]) =>
    Predicate.isObject(server) && "command" in server && !("cwd" in server) && server["enabled"] !== false
      ? [{ alias, server }]
      : []
  )
  if (unplaced.length === 0 || isSandboxed(settings)) return undefined
  for (const folder of [workspace, join(workspace, ".capstan")]) {
    if (yield* Effect.orElseSucceed(isTrusted(trust, folder), () => false)) return undefined
  }
  const cwd = join(home, "mcp")
  // If it cannot be made, each server's own warning says so.
  if (access === "create") yield* Effect.ignore(Effect.try(() => mkdirSync(cwd, { mode: 0o700 })))
  for (const { alias, server } of unplaced) {
    if (![server["command"], server["args"]].flat().some(isRelative)) continue
    yield* Effect.logWarning(
      `The MCP server "${alias}" has a relative path, and starts in ${cwd}, because the workspace is not trusted. To start it in the workspace, trust that, or give the server cwd = "."`
    )
  }
  return Object.fromEntries(unplaced.map(({ alias, server }) => [alias, { ...server, cwd }]))
})

/** The folder that `capstan mcp login` writes to. */
export const loginsIn = (home: string) => join(home, "logins")

const withLogins = ({ home, plugins }: Settings) =>
  Record.map(plugins.config[mcp.name] ?? {}, (server) =>
    Predicate.isObject(server) && "url" in server ? { ...server, logins: loginsIn(home) } : server
  )

export const configOf = Effect.fnUntraced(function* (settings: Settings, access: Access) {
  const { permission: mode, plugins } = settings
  const own = Object.entries({
    [fs.name]: filesOf(settings),
    [mcp.name]: plugins.config[mcp.name] && { ...withLogins(settings), ...(yield* serversOf(settings, access)) },
    [permissions.name]: mode && { mode },
    [skills.name]: skillsOf(settings),
    [instructions.name]: instructionsOf(settings)
  }).flatMap(([name, table]) => (table && !plugins.withoutBuiltins.includes(name) ? [[name, table] as const] : []))
  return overlayConfigs(plugins.config, Object.fromEntries(own))
})
