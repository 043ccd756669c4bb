import { Effect } from "effect"
import { mcp } from "effect-capstan/builtin"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { existsSync, readFileSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { call, results, world } from "../../harness.ts"
import { checkout, temporaryFolder } from "../../package/workspace.ts"

export const root = temporaryFolder()

export const FILESYSTEM = join(checkout, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")

export const EVERYTHING = join(checkout, "node_modules/@modelcontextprotocol/server-everything/dist")

export const tool = (name, more = {}) => ({ name, inputSchema: { type: "object" }, ...more })

/** The settings of a scripted server, and what it has noted. */
export const scriptedServer = (tools, orders = {}) => {
  const log = join(root, randomUUID())
  const listed = tools.map((each) => (typeof each === "string" ? tool(each) : each))
  const args = [join(import.meta.dirname, "stdioServer.ts"), JSON.stringify({ log, tools: listed, ...orders })]
  const noted = (key) =>
    (existsSync(log) ? readFileSync(log, "utf8") : "")
      .split("\n")
      .flatMap((line) => (line === "" ? [] : (JSON.parse(line)[key] ?? [])))
  return { settings: { command: process.execPath, args }, noted }
}

/** An agent with these servers, whose model makes the one call that `use` asks for. */
export const having = (servers, { plugins = [], ...options } = {}) => {
  const script = ({ messages }) => {
    const { role, content } = messages.at(-1)
    return role === "user" && content !== "hi" ? call(...JSON.parse(content)) : "done"
  }
  const made = world({ plugins: [mcp, ...plugins], runtime: { config: { mcp: servers } }, script, ...options })
  const use = (name, args = {}) =>
    Effect.map(made.run(JSON.stringify([name, args])), () => results(made.requests.at(-1)).at(-1))
  /** The tools of a new session. */
  const offered = Effect.map(made.agent.run("hi"), () => made.requests.at(-1).tools.map(({ name }) => name))
  return { ...made, use, offered }
}

export const listen = (handle) =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const server = createServer(handle).listen(0, "127.0.0.1")
      await once(server, "listening")
      return { server, url: `http://127.0.0.1:${server.address().port}/mcp` }
    }),
    ({ server }) => Effect.sync(() => server.close().closeAllConnections())
  )

export const isAlive = (pid) => {
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}
