/** Runs the real command, in a home and a workspace of its own, with no variable but those given. */
import { Effect } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, mkdtempSync } from "node:fs"
import { join } from "node:path"
import { expect } from "vitest"
import { checkout, COMPILE_CACHE, temporaryFolder, writeFiles } from "../package/workspace.ts"
import { FROM_SOURCE, UNLINKED } from "../prelinked/flags.ts"
import { always, anthropic, chat, chunk, serve, sse, streaming } from "../provider/loopback.ts"
import { ruleBrokenBy } from "../provider/rules.ts"

const root = temporaryFolder()

export const KEY = "sk-test-0123456789abcdefghij"

export const sandbox = (files = {}) => {
  const folder = mkdtempSync(join(root, "user-"))
  const [home, workspace] = [join(folder, "home"), join(folder, "work")]
  mkdirSync(workspace)
  writeFiles(folder, files)
  const start = (args, { env = {}, input = "", program = "src/cli/main.ts", through = (same) => same } = {}) => {
    // NODE_OPTIONS is how a test watches which files are loaded.
    const flags = env.NODE_OPTIONS ? UNLINKED : FROM_SOURCE
    const [file, ...rest] = through([process.execPath, ...flags, join(checkout, program), ...args], args)
    const child = spawn(file, rest, {
      cwd: workspace,
      env: { HOME: folder, CAPSTAN_HOME: home, NODE_COMPILE_CACHE: COMPILE_CACHE, ...env }
    })
    child.stdin.on("error", () => {})
    if (input !== null) child.stdin.end(input)
    const output = { stdout: "", stderr: "" }
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (output[name] += text))
    const ended = new Promise((resolve) => child.on("close", (status) => resolve({ status, ...output })))
    /** Waits until standard output matches. */
    const sees = async (pattern) => {
      while (!pattern.test(output.stdout)) {
        if (await Promise.race([once(child.stdout, "data").then(() => false), ended]))
          expect(output.stdout).toMatch(pattern)
      }
      return output.stdout
    }
    return { child, ended, sees }
  }
  const capstan = (args, options?) => start(args, options).ended
  const tape = async (session, ...more) =>
    parseLines((await capstan(["tape", "show", session, "--json", ...more])).stdout)
  return { folder, home, workspace, start, capstan, tape }
}

export const hasTerminal = process.platform === "linux" && existsSync("/usr/bin/script")

/** Options for `start` that give the command a terminal. All that it shows comes to standard output. */
export const onTerminal = {
  input: null,
  through: (words) => [
    "/usr/bin/script",
    "-qec",
    words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(" "),
    "/dev/null"
  ]
}

export const parseLines = (text) =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line))

export const expectOneLine = (result, status, pattern) => {
  expect(result.stderr).toMatch(/^capstan: [^\n]+\n$/)
  expect(result.stderr).toMatch(pattern)
  expect(result).toMatchObject({ status, stdout: "" })
}

/** A strict server for the length of one test. Its nth answer is `script[n]`: a stream's body, or a function. */
export const withServer = (script, use, models = []) => {
  let count = 0
  const respond = (response, request) => {
    if (request.url.includes("/models")) return always({ data: models.map((id) => ({ id })) })(response)
    count++
    const message = ruleBrokenBy(request)
    if (message) return always({ error: { message } }, 400)(response)
    const step = script[Math.min(count, script.length) - 1]
    return typeof step === "function" ? step(response, request) : streaming(response).end(step)
  }
  return Effect.runPromise(Effect.scoped(Effect.flatMap(serve(respond), (server) => Effect.promise(() => use(server)))))
}

const block = (content_block, delta) =>
  sse({ type: "content_block_start", index: 0, content_block }, { type: "content_block_delta", index: 0, delta })

export const openai = {
  provider: "openai",
  variable: "OPENAI_API_KEY",
  keyOf: ({ headers }) => headers.authorization.replace("Bearer ", ""),
  says: (content) => sse(chunk({ content })) + chat.end,
  calls: (name, args) =>
    sse(
      chunk({ tool_calls: [{ index: 0, id: "c", function: { name, arguments: JSON.stringify(args) } }] }, "tool_calls"),
      { choices: [], usage: { prompt_tokens: 11, completion_tokens: 3 } },
      "[DONE]"
    )
}

export const protocols = [
  openai,
  {
    provider: "anthropic",
    variable: "ANTHROPIC_API_KEY",
    keyOf: ({ headers }) => headers["x-api-key"],
    says: (text) => block({ type: "text", text: "" }, { type: "text_delta", text }) + anthropic.end,
    calls: (name, args) =>
      sse({ type: "message_start", message: { usage: { input_tokens: 11 } } }) +
      block({ type: "tool_use", id: "c", name }, { type: "input_json_delta", partial_json: JSON.stringify(args) }) +
      sse(
        { type: "message_delta", delta: { stop_reason: "tool_use" }, usage: { output_tokens: 3 } },
        { type: "message_stop" }
      )
  }
]

/** The arguments of a run against that server. */
export const runOn = ({ baseUrl }, provider = "openai") => ["run", "--model", `${provider}:m`, "--base-url", baseUrl]
