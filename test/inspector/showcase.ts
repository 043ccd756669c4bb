/** A runtime whose sessions hold something of all that the inspector shows. The model is scripted, and so is its cache. */
import { Effect, Layer, Logger, Schema, Stream, TextDiff } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { Model, ToolCall } from "effect-capstan/stage"
import { Tapes } from "effect-capstan/tape"
import { call, reply } from "../harness.ts"

const text = (text) => ({ type: "text", text })
const thought = (text) => ({ type: "reasoning", text })
const strings = (...names) => Schema.Struct(Object.fromEntries(names.map((name) => [name, Schema.String])))
const tool = (name, description, ...fields) => Tool.make(name, { description, parameters: strings(...fields) })

const path = "src/cart.ts"
const before = "const total = sum(prices) * (1 + tax)\nreturn total\n"
const after = "const cents = sum(prices.map(toCents))\nreturn Math.round(cents * (1 + tax)) / 100\n"

/** The replies to each prompt, a step each. */
const scripts = {
  "Why is the cart total off by a cent?": [
    [thought("Rounding, most likely. Read the code before guessing."), call("fs.read", { path })],
    [call("fs.read", { path: "src/tax.ts" }), call("fs.read", { path: "src/money.ts" })],
    [call("shell.run", { command: "npm test" })],
    [call("fs.read", { path: "test/cart.test.ts" })],
    [text("`total` adds **floats**:\n\n| cart | shown | charged |\n| - | -: | -: |\n| 3 × 1.10 | 3.31 | 3.30 |")]
  ],
  "Is it done that way anywhere else?": [
    [call("shell.run", { command: "git grep -n 'sum(prices)'" })],
    [call("fs.read", { path: "src/invoice.ts" })],
    [text("No. Invoices already count in cents.")]
  ],
  "Fix it, have it reviewed, and ship it.": [
    [text("I'll add in **whole cents**, and round once."), call("fs.edit", { path, oldText: before, newText: after })],
    [call("shell.run", { command: "npm test" }), call("agent.start", { agent: "reviewer", task: "Review the fix." })],
    [call("shell.run", { command: "git push --force origin main" })],
    [call("shell.run", { command: "git push origin fix-rounding" })],
    [text("Pushed to `fix-rounding`.")]
  ],
  "Review the fix.": [[call("fs.read", { path })], [text("It is right.")]],
  "Draft the release notes for 2.4": [[text("## 2.4\n\n- Totals are exact.")]]
}

const prices = { "demo:scripted": { input: 3, output: 15, cacheRead: 0.3 } }

/** `pace` is the share of its usual time that each call takes. */
export const showcase = (pace = 0) => {
  const taking = (ms, value) => Effect.as(Effect.sleep(ms * pace), value)
  const edited = TextDiff.unified(TextDiff.lines(before, after), { fromFile: path })
  const workspace = Plugin.make("workspace")
    .tool(tool("fs.read", "Read a file", "path"), ({ path }) => taking(40, `// ${path}\n${before.repeat(170)}`))
    .tool(tool("fs.edit", "Edit a file", "path", "oldText", "newText"), () => taking(90, edited))
    .tool(tool("shell.run", "Run a command", "command"), () => taking(1_900, "✓ a test has passed\n".repeat(214)))
  const ci = Plugin.make("ci").beforeToolCall("quiet", ({ arguments: { command } }) =>
    command === "npm test" ? ToolCall.proceed({ command: "CI=1 npm test" }) : undefined
  )
  const isPush = (action, how) => action.kind === "tool" && `${action.arguments.command}`.startsWith(`git push ${how}`)
  const git = Plugin.make("git")
    .guard("no-force", (action) => (isPush(action, "--force") ? Verdict.deny("main is protected.") : Verdict.allow))
    .guard("publishing", (action) => (isPush(action, "") ? Verdict.ask("It publishes commits.") : Verdict.allow))
  const status = Plugin.make("status").beforeLlmCall("branch", (request) => {
    const isReviewed = request.messages.some(({ name }) => name === "agent.start")
    return { ...request, system: `${request.system}\nReview: ${isReviewed ? "passed" : "not yet asked for"}` }
  })
  const reviewer = Agent.make({ name: "reviewer", system: "You review changes.", plugins: [workspace] })
  const plugins = [workspace, ci, git, status, Plugin.make("team").agent(reviewer)]
  const coder = Agent.make({ name: "coder", system: "You maintain the shop's checkout.", plugins })

  const seen = new Set()
  const stream = ({ messages, system, tools }) => {
    let prefix = ""
    const usage = { inputTokens: 0, cacheReadTokens: 0, outputTokens: 0 }
    for (const part of [tools, system, ...messages]) {
      prefix += JSON.stringify(part)
      usage.inputTokens = 1_200 + Math.ceil(prefix.length / 4)
      if (seen.has(prefix)) usage.cacheReadTokens = usage.inputTokens
      seen.add(prefix)
    }
    const from = messages.findLastIndex(({ role }) => role === "user")
    const content =
      scripts[messages[from].content][messages.slice(from).filter(({ role }) => role === "assistant").length]
    usage.outputTokens = Math.ceil(JSON.stringify(content).length / 3)
    const { message, ...rest } = reply(content, content.at(-1).type === "text" ? "stop" : "tool_calls")
    const ms = 500 + 6 * usage.outputTokens + (usage.inputTokens - usage.cacheReadTokens) / 8
    return Stream.fromEffect(taking(ms, { ...rest, message: { ...message, model: "demo:scripted" }, usage }))
  }

  const say = (session, content) => Capstan.processInbound({ session, content })
  const play = Effect.gen(function* () {
    const [why, elsewhere, fix, , notes] = Object.keys(scripts)
    yield* say("release-notes", notes)
    const id = { namespace: "default", session: "release-notes" }
    const [{ position }] = (yield* Tapes.read(id)).filter(({ kind }) => kind === "message")
    yield* Tapes.hide(id, position, { reason: "it is out of date" })
    yield* Tapes.handoff(id, { name: "published", summary: "The notes are **out**." })
    for (const prompt of [why, elsewhere, fix]) yield* say("cart-rounding", prompt)
  })
  const layer = Layer.effectDiscard(play).pipe(
    Layer.provideMerge(Router.layer()),
    Layer.provideMerge(Capstan.layer({ agents: [coder], prices })),
    Layer.provide(Layer.succeed(Model, { id: "demo:scripted", stream })),
    Layer.provideMerge(Logger.layer([]))
  )
  return { open: () => Effect.provide(layer) }
}
