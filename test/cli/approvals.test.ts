import { execFileSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { commandLine, quoted } from "../../src/cli/commandLine.ts"
import { checkout } from "../package/workspace.ts"
import { chunk, sse } from "../provider/loopback.ts"
import { expectOneLine, hasTerminal, KEY, onTerminal, openai, parseLines, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"
import { plugin } from "./pluginFiles.ts"

const paying = plugin(
  "pay",
  `.tool(Tool.make("pay", { parameters: Schema.Struct({ to: Schema.String }) }), ({ to }) => {
    appendFileSync(new URL("paid", import.meta.url), to + ";")
    return "paid"
  })`,
  `import { appendFileSync } from "node:fs"
  import * as Schema from ${JSON.stringify(join(checkout, "node_modules/effect/dist/Schema.js"))}
  import * as Tool from ${JSON.stringify(join(checkout, "node_modules/effect/dist/ai/Tool.js"))}`
)

const pays = (...people) => {
  const calls = people.map((to, index) => ({
    index,
    id: `c${index}`,
    function: { name: "pay", arguments: JSON.stringify({ to }) }
  }))
  return sse(chunk({ tool_calls: calls }, "tool_calls"), "[DONE]")
}

const desk = () => {
  const box = sandbox({ "work/it's a.mjs": paying })
  const log = join(box.workspace, "paid")
  return { ...box, flags: ["--plugin", "it's a.mjs"], paid: () => (existsSync(log) ? readFileSync(log, "utf8") : "") }
}

/** The arguments that a shell would give the command. */
const wordsOf = (line) =>
  execFileSync("bash", ["-c", `capstan() { printf '%s\\0' "$@"; }; ${line}`], { encoding: "utf8" })
    .split("\0")
    .slice(0, -1)

const offered = (text, verb) =>
  [...text.matchAll(new RegExp(`: +(capstan ${verb} .*)`, "g"))].map(([, line]) => wordsOf(line))

it("a printed command reaches a shell word for word, and holds no control character or secret", () => {
  const words = ["plain", "a b", "it's", "$(x) `y` *", "=x", "~", "", "two\nlines", "\x1b[2J\u202e'\\", "a  b ", "茶"]
  const line = `capstan ${words.map(quoted).join(" ")}`
  expect(wordsOf(line)).toEqual(words)
  expect(line).not.toMatch(/[\p{Cc}\u202e]/u)
  expect(commandLine(["resume"], "-s", { carried: [["base-url", `http://me:${KEY}@localhost/v1`]] })).toBe(
    'capstan resume --session=-s --base-url "$CAPSTAN_BASE_URL"'
  )
})

describe.concurrent("a call that needs approval", { timeout: 180_000 }, () => {
  it("waits, and is answered by the printed commands, once, in later processes", () =>
    withServer([pays("ada\x1b[2J\u200b", "bob"), openai.says("One paid.")], async (server) => {
      const { cold: capstan, flags, folder, paid } = desk()
      const waiting = await capstan([...runOn(server), ...flags, "Pay them"], { env: { CAPSTAN_STORE: "jsonl:kept" } })
      expect(waiting).toMatchObject({ status: 3, stdout: "" })
      expect(waiting.stderr).toContain(
        'Approval needed: pay {"to":"ada\\u001b[2J\\u200b"}\n  Reason:  The tool is not marked'
      )
      const [[approve], [denyFirst, deny]] = [offered(waiting.stderr, "approve"), offered(waiting.stderr, "deny")]
      const listed = parseLines((await capstan(["approvals", "--store", "jsonl:kept", "--json"])).stdout)
      expect(listed).toMatchObject([{ id: approve[1] }, { id: deny[1], name: "pay", arguments: { to: "bob" } }])
      expect(paid()).toBe("")

      const env = { CAPSTAN_WORKSPACE: folder, CAPSTAN_PERMISSION: "allow-all" }
      const half = await capstan([...approve, "--json"], { env })
      expect(half.status).toBe(3)
      expect(parseLines(half.stdout).at(-1)).toMatchObject({ status: "waiting", pending: [{ id: deny[1] }] })
      expectOneLine(await capstan(denyFirst), 1, "already been approved")
      expect(await capstan([...deny, "--reason", "- not bob"])).toMatchObject({ status: 0, stdout: "One paid.\n" })
      expect(server.requests[1].raw).toContain("A person denied this: - not bob")
      expect(await capstan(approve)).toEqual({ status: 0, stdout: "One paid.\n", stderr: "" })
      expect([paid(), server.requests.length]).toEqual(["ada\x1b[2J\u200b;", 2])
    }))

  it("keeps an answer that comes with no model or no tool, for resume", () =>
    withServer([pays("ada"), openai.says("Paid.")], async (server) => {
      const { capstan, flags, home, paid } = desk()
      const [, ...model] = runOn(server)
      expectOneLine(await capstan(["approve", "nobody"]), 1, 'No call "nobody"')
      expect(existsSync(home)).toBe(false)
      const waiting = await capstan(["run", ...model, ...flags, "--session", "s", "--json", "Pay"])
      const [{ id }] = parseLines(waiting.stdout).at(-1).pending
      expectOneLine(await capstan(["deny", "nobody"]), 1, "Nothing was changed")

      const noModel = await capstan(["approve", id])
      expect(noModel).toMatchObject({
        status: 2,
        stderr: expect.stringMatching(/^Your answer is recorded.*\n.*No model/)
      })
      const noTool = await capstan(["approve", id, ...model])
      expect(noTool).toMatchObject({ status: 2, stderr: expect.stringContaining('lacks the tool "pay"') })
      expect(paid()).toBe("")
      const [resume] = offered(noTool.stderr, "resume")
      expect(await capstan([...resume, ...flags])).toMatchObject({ status: 0, stdout: "Paid.\n" })
      expect(paid()).toBe("ada;")
    }))

  it.skipIf(!hasTerminal)("is asked on a terminal, one at a time, and the default is no", () =>
    withServer([pays("ada", "bob"), openai.says("Finished.")], async (server) => {
      const { flags, paid, start } = desk()
      const { child, ended, sees } = start([...runOn(server), ...flags, "Pay"], onTerminal)
      expect((await sees(/\[y\/N\] $/)).match(/Approval needed: .*/g)).toEqual(['Approval needed: pay {"to":"ada"}'])
      child.stdin.write("\n")
      await sees(/\[y\/N\][^]*"bob"[^]*\[y\/N\] $/)
      child.stdin.write("Y\n")
      expect(await ended).toMatchObject({ status: 0, stdout: expect.stringContaining("Finished.") })
      expect(paid()).toBe("bob;")
    })
  )

  it("runs unasked under allow-all, and once for one key", () =>
    withServer([pays("ada"), openai.says("Paid.")], async (server) => {
      const { capstan, flags, paid } = desk()
      const send = () => capstan([...runOn(server), ...flags, "--permission", "allow-all", "--key", "order 7", "Pay"])
      const [first, second] = [await send(), await send()]
      expect([first, second]).toMatchObject([
        { status: 0, stdout: "Paid.\n" },
        { status: 0, stdout: "Paid.\n" }
      ])
      expect(first.stderr).toContain(second.stderr)
      expect([paid(), server.requests.length]).toEqual(["ada;", 2])
    }))
})

describe.concurrent("context", () => {
  it("is compacted at context-tokens, with one line, and a failed turn is resumed", () => {
    const refuses = (response) => response.writeHead(401).end("{}")
    const script = [openai.calls("fs_read", { path: "a" }), refuses, openai.says("Summary."), openai.says("Read.")]
    return withServer(script, async (server) => {
      const { capstan } = sandbox({ "work/a": "word ".repeat(4000) })
      const [, ...model] = runOn(server)
      expect((await capstan(["run", ...model, "--session", "s", "Read a"])).status).toBe(1)
      expect(await capstan(["resume", "s", ...model], { env: { CAPSTAN_CONTEXT_TOKENS: "4000" } })).toEqual({
        status: 0,
        stdout: "Read.\n",
        stderr: "Summarising the older messages, to make room in the context.\n"
      })
    })
  })

  it("gets a full page of fs.read whole, and any larger result by spill", () =>
    withServer([openai.calls("fs_read", { path: "a" }), openai.calls("big", {}), openai.says("ok")], async (server) => {
      const big = plugin(
        "big",
        '.tool(Tool.make("big").annotate(Tool.Readonly, true), () => "y".repeat(100_000))',
        `import * as Tool from ${JSON.stringify(join(checkout, "node_modules/effect/dist/ai/Tool.js"))}`
      )
      const { capstan } = sandbox({ "work/a": `${"x".repeat(63)}\n`.repeat(3000), "work/big.mjs": big })
      const { stdout } = await capstan([...runOn(server), "--plugin", "big.mjs", "--json", "Read"])
      const [page, spilled] = parseLines(stdout).filter(({ kind }) => kind === "tool_result")
      expect(page.content).toBe(`${`${"x".repeat(63)}\n`.repeat(1024)}\n[Lines 1 to 1024. Read on with offset 1025.]`)
      expect(spilled.content).toContain("Read on with spill_read")
    }))
})
