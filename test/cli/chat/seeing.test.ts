import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Timers } from "effect-capstan/channel"
import { Plugin } from "effect-capstan"
import stringWidth from "string-width"
import { expand } from "../../../src/cli/chat/expand.ts"
import { gaugesOf } from "../../../src/cli/chat/gauges.ts"
import { footer } from "../../../src/cli/chat/render/footer.ts"
import { TurnView } from "../../../src/cli/chat/render/TurnView.ts"
import * as Surfaces from "../../../src/plugin/surfaces.ts"
import { call, Echo, world } from "../../harness.ts"
import { openai, runOn, sandbox, withServer } from "../capstan.ts"
import { openChat, program } from "./tmux.ts"

const look = { width: 40, hasColors: false }
const id = { namespace: "default", session: "s" }
const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => `${from + at}`)
const indented = (lines) => lines.map((line) => `  ${line}`)

const running = (name = "shell.run") => {
  const printed = []
  const view = new TurnView({ look, print: (lines) => printed.push(...lines) }, 0)
  view.take({ kind: "tool_call", id: "c", name, arguments: { command: "make" } }, 0)
  return { view, printed }
}

it("a running command shows the end of its output as text, and more of it when expanded", () => {
  const { view } = running()
  const content = [...numbers(1, 30), "10%\r\x1b[32m90%\x1b[0m\r", "\x1b]0;x\x07\x9b"].join("\n")
  view.progress({ kind: "progress", id: "c", content })
  expect(view.draw(0, 18).slice(1)).toEqual(indented([...numbers(27, 30), "90%", "\\u001b]0;x\\u0007\\u009b"]))
  view.isExpanded = true
  expect(view.draw(0, 18)).toHaveLength(18)
})

it("a child's command shows under the call that started the child", () => {
  const { view } = running("general")
  view.progress({ kind: "child", id: "c", event: { kind: "progress", id: "d", content: "built\n" } })
  view.progress({ kind: "child", id: "c", event: { kind: "text", delta: "Done" } })
  expect(view.draw(0).slice(1)).toEqual(["  built"])
})

it("a command that fails shows its end", () => {
  const { view, printed } = running()
  const content = [...numbers(1, 30), "[Exit status 1.]"].join("\n")
  view.take({ kind: "tool_result", id: "c", name: "shell.run", status: "error", content }, 0)
  expect(printed.slice(1)).toEqual(indented(["… 21 earlier lines", ...numbers(22, 30), "[Exit status 1.]"]))
})

it("the footer keeps its gauges at any width", () => {
  const background = ["2 jobs", "1 child", "3 timers"]
  const gauges = { context: 0.42, cost: 1.5, usage: { inputTokens: 1200, outputTokens: 34 }, background }
  const at = (width) => footer({ ...look, width }, ["anthropic:claude-sonnet-5-5", "0123456789ab"], gauges)
  expect(at(79)).toEqual(["anthropic:claude-sonnet-5-5 · 42% context · $1.50 · 2 jobs · 1 child · 3 timers"])
  for (let width = 12; width < 130; width++) {
    expect(Math.max(...at(width).map((line) => stringWidth(line)))).toBeLessThanOrEqual(width)
    expect(at(width).join(" · ")).toContain("42% context · $1.50 · 2 jobs · 1 child · 3 timers")
  }
})

const echo = Plugin.make("echo").tool(Echo, ({ text }) => text)

it.effect("the gauges come from the tape, the timers and the plugins", () => {
  const command = {
    description: "",
    run: () => Effect.void,
    status: ({ session }) => Effect.succeed(`busy ${session}`)
  }
  const { provide, run } = world({
    loaded: [Plugin.make("own").contribute(Surfaces.slashCommand, "own", command)],
    runtime: { prices: { "test:model": { input: 1e5, output: 0 } } }
  })
  return Effect.gen(function* () {
    const read = gaugesOf(id, { id: "test:model" }, 1000)
    expect(yield* read).toMatchObject({ context: undefined, cost: 0 })
    yield* Effect.all([run(), read, run(), Timers.add({ session: "s", message: "Later", cron: "@daily" })])
    expect(yield* read).toMatchObject({ context: 0.015, cost: 2, background: ["busy s", "1 timer"] })
  }).pipe(provide)
})

it.effect("/expand counts back through the results, and says what is wrong with a number", () => {
  const { provide, run } = world({
    plugins: [echo],
    script: [call("echo", { text: " a\n  b" }), call("echo", { text: "c" }), "ok"]
  })
  return Effect.gen(function* () {
    yield* run()
    expect([(yield* expand(id, "")).verbatim, (yield* expand(id, "2")).verbatim]).toEqual(["c", " a\n  b"])
    expect((yield* Effect.flip(expand(id, "3"))).message).toContain("has 2 results")
    expect((yield* Effect.flip(expand(id, "0"))).message).toContain("takes a number")
  }).pipe(provide)
})

it.skipIf(!program)(
  "at 80 by 24, output streams, Ctrl-O expands it, and the footer counts a job",
  { timeout: 120_000 },
  (test) => {
    const script = [
      openai.calls("shell_run", { command: "sleep 100", background: true }),
      openai.calls("shell_run", { command: "seq 101 130; until [ -e go ]; do sleep 0.1; done; exit 3" }),
      openai.says("It failed.")
    ]
    return withServer(script, async (server) => {
      const chat = await openChat(test, sandbox(), [...runOn(server).slice(1), "--permission", "allow-all"])
      const live = await chat.say("go", /\n {2}125\n[^]* {2}130\n\n.*Ctrl-O shows more[^]*% context · 1 job/)
      expect(live).not.toContain("  124")
      await chat.press("C-o")
      await chat.sees(/shell\.run seq.*\n {2}11\d\n[^]*Ctrl-O shows less/)
      await chat.tmux("run-shell", "touch '#{pane_current_path}/go'")
      await chat.sees(/… 21 earlier lines\n {2}122\n[^]*\[Exit status 3\.\][^]*Ctrl-O expands/)
      await chat.press("C-o")
      await chat.sees(/Result 1 from the end[^]*\n101\n102\n/)
      await chat.press("C-o")
      await chat.sees(/Result 2 from the end[^]*\nStarted the job/)
    })
  }
)

it("does not count the wait for an approval in the time of a call behind it", () => {
  const printed = []
  const view = new TurnView({ look: { width: 79, hasColors: false }, print: (lines) => printed.push(...lines) }, 0)
  const [asked, behind] = ["shell.run", "fs.grep"].map((name) => ({ kind: "tool_call", id: name, name, arguments: {} }))
  for (const call of [asked, behind]) view.take(call, 0)
  view.asking(asked)
  view.answered(asked, 5000)
  view.take({ ...behind, kind: "tool_result", status: "ok", content: "" }, 5020)
  expect(printed).toEqual(["✓ fs.grep  20 ms"])
})
