/** The MCP servers, and why one would be left out. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { existsSync } from "node:fs"
import { delimiter, resolve } from "node:path"
import { mcp } from "../../builtin/index.ts"
import { Config, isExternal, type Settings as Server } from "../../builtin/mcp/config.ts"
import { openServer } from "../../builtin/mcp/state.ts"
import { fillVariables } from "../../builtin/mcp/variables.ts"
import { pathFrom } from "../../builtin/paths.ts"
import { counted } from "../../builtin/wording.ts"
import { configOf } from "../../plugin/acquire.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { Environment } from "../../stage/Environment.ts"
import type { Loaded } from "./plugins.ts"
import type { Report } from "./Report.ts"

/** What can be told without starting it. */
const inspect = Effect.fnUntraced(function* (server: Server) {
  const { hasNetwork, name, workspace } = yield* Environment
  const { command, cwd = ".", env, url } = (yield* fillVariables(server)).filled
  if (url !== undefined && !hasNetwork) return `The sandbox "${name}" gives tools no network`
  if (url !== undefined && !/^https?:$/.test(URL.parse(url)?.protocol ?? ""))
    return 'Its "url" must be an address that starts with http:// or https://'
  // Only this machine's files are known, and Windows has rules of its own.
  if (command === undefined || name !== "local" || process.platform === "win32") return undefined
  const folders = command.includes("/")
    ? ["."]
    : (env["PATH"] ?? process.env["PATH"] ?? "/usr/bin:/bin").split(delimiter)
  const isFound = folders.some((folder) => existsSync(resolve(pathFrom(workspace, cwd), folder, command)))
  return isFound ? undefined : `The command "${server.command}" was not found. Install it, or give its whole path`
})

export const checkServers = Effect.fnUntraced(function* (report: Report, { activated, set }: Loaded, connect: boolean) {
  if (!activated.has(mcp.name)) return report.add("skipped", `The built-in "mcp" is switched off.`)
  const config = yield* Schema.decodeUnknownEffect(Config.schema)(yield* configOf(set, mcp.name))
  const inPlugins = new Map(set.on(surfaces.mcpServer).map(({ name, plugin }) => [name, plugin]))
  const aliases = [...new Set([...Object.keys(config), ...inPlugins.keys()])].toSorted()
  if (aliases.length === 0) report.add("ok", "There are no servers.")
  for (const alias of aliases) {
    const [settings = {}, plugin] = [config[alias], inPlugins.get(alias)]
    const wrong = (why: string) => report.add("problem", `The MCP server "${alias}" cannot be used. ${why}.`)
    if (plugin !== undefined && isExternal(settings)) wrong(`Plugin "${plugin}" has one of that name too. Rename one`)
    else if (settings.enabled === false) report.add("skipped", `"${alias}" has enabled = false.`)
    else if (plugin !== undefined) report.add("ok", `"${alias}" is in the plugin "${plugin}".`)
    else if (!isExternal(settings)) wrong('Give it a "command" or a "url"')
    else {
      const fault = yield* Effect.catch(inspect(settings), ({ message }) => Effect.succeed(message))
      if (fault !== undefined) wrong(fault)
      else if (!connect) report.add("ok", `"${alias}" is configured. To start it, add --connect.`)
      else {
        const state = yield* Effect.scoped(Effect.flatten(openServer({ alias, settings, inProcess: undefined })))
        const tools = state.offered?.tools ?? []
        if (tools.length > 0) report.add("ok", `"${alias}" has ${counted(tools.length, "tool")}.`)
        else report.add("skipped", `"${alias}" gives no tools.`)
      }
    }
  }
})
