import { Clock, Duration, Effect, Layer, Logger, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { ProviderError, textOf } from "effect-capstan/core"
import { ModelCall, ToolCall } from "effect-capstan/stage"
import { expect, it } from "vitest"
import { asking, bank, start } from "../agent/family.ts"
import { site } from "../builtin/http/site.ts"
import { call, reply, scripted } from "../harness.ts"
import { bearer, executablePath, launch, TOKEN } from "./browser.ts"

/** Time passes only when something here says so, or a retry waits. */
let now = Date.UTC(2026, 0, 1)
const taking = (ms, value) => ((now += ms), value)
const RETRY_AFTER = 20_000
const clock = Object.create(Effect.runSync(Clock.Clock), {
  currentTimeMillisUnsafe: { value: () => now },
  currentTimeMillis: { value: Effect.sync(() => now) },
  sleep: {
    value: (time) => (Duration.toMillis(time) === RETRY_AFTER ? Effect.sync(() => taking(RETRY_AFTER)) : Effect.never)
  }
})

const usage = { inputTokens: 12_345, outputTokens: 678 }
const answer = (said, more = { cost: 0.25 }) =>
  Stream.make({ ...reply(typeof said === "string" ? [{ type: "text", text: said }] : said), usage, ...more })
const limit = new ProviderError({ reason: "rate-limit", message: "Slow down.", retryAfterMs: RETRY_AFTER })
let wasLimited = false

/** The replies to each prompt, a step each. */
const scripts = {
  "[masked]": [() => answer([call("key"), call("echo", { text: "a" })])],
  delegate: [() => answer([start("kid", "dig and pay")])],
  "dig and pay": [
    () => answer([call("dig")]),
    () => answer([call("pay", { amount: 1 })]),
    () => taking(500, answer("Paid."))
  ],
  aside: [() => answer([call("agent.start", { agent: "kid", task: "hi", background: true })])],
  limited: [
    () => (wasLimited ? taking(300, answer("At last.")) : taking(100, ((wasLimited = true), Stream.fail(limit))))
  ],
  slow: [
    () => taking(91_000, answer([call("build")])),
    ...Array.from({ length: 8 }, (_, n) => () => answer([call("echo", { text: `${n}` })]))
  ],
  unpriced: [() => answer("Who knows.", {})]
}
const model = scripted(({ messages }) => {
  const from = messages.findLastIndex(({ role }) => role === "user")
  const step = messages.slice(from).filter(({ role }) => role === "assistant").length
  return scripts[textOf(messages[from].content)]?.[step]?.() ?? answer("Done.")
})

const tools = Plugin.make("tools")
  .tool(Tool.make("dig"), () => taking(1_500, "gold"))
  .tool(Tool.make("build"), () => taking(145_000, "built"))
  .tool(Tool.make("key"), () => "SECRET")
const kid = Agent.make({ name: "kid", plugins: [tools, bank().plugin, asking] })
let minute = 10
const FILLER = "Answer briefly, and cite the order that you mean. ".repeat(4)
const plugins = [
  tools,
  "bank",
  Plugin.make("team").agent(kid, { background: true }),
  Plugin.make("clock").systemPrompt("now", ({ prompt }) =>
    prompt === "time" ? `${FILLER}It is minute ${minute++} now. ${FILLER}` : undefined
  ),
  Plugin.make("polite").beforeLlmCall("kind", (request) => ({ ...request, system: `${request.system}\nBe kind.` })),
  Plugin.make("faq")
    .beforeLlmCall("hours", ({ messages }) =>
      messages.at(-1).content === "hours" ? ModelCall.finish("Nine.") : undefined
    )
    .runModel("ping", ({ prompt }) => (prompt === "ping" ? "pong" : undefined)),
  Plugin.make("privacy")
    .buildPrompt("mask", ({ envelope }) => (envelope.content === "PRIVATE" ? "[masked]" : undefined))
    .toolResultTransform("redact", (result, { name }) => (name === "key" ? { ...result, content: "***" } : result))
    .afterToolCall("swap", ({ name }) => (name === "echo" && minute === 10 ? ToolCall.replace("b") : undefined))
]
const runtime = {
  open: () =>
    Effect.provide(
      Router.layer().pipe(
        Layer.provideMerge(Capstan.layer({ agents: [Agent.make({ name: "a", plugins })] })),
        Layer.provide(model.layer),
        Layer.provideMerge(Logger.layer([]))
      )
    )
}

const say = (session, content) => Capstan.processInbound({ session, content })
const play = Effect.gen(function* () {
  yield* say("replaced", "PRIVATE")
  for (const content of ["ping", "hours"]) yield* say("hook", content)
  for (const content of ["time", "time"]) yield* say("cache", content)
  const { pending } = yield* say("child", "delegate")
  yield* taking(60_000, Capstan.approve(pending[0].id))
  yield* say("retry", "limited")
  yield* say("slow", "slow")
  for (const content of ["hi", "unpriced"]) yield* say("cost", content)
}).pipe(Effect.provideService(Clock.Clock, clock))

it.skipIf(!executablePath)(
  "the page says who did what, how long it took and what it cost",
  { timeout: 120_000 },
  () => {
    const look = async (server, run) => {
      await run(play)
      await server.as(`Bearer ${TOKEN}`).say("aside", { session: "aside" })
      await using browser = await launch()
      const page = await browser.newPage({ viewport: { width: 1280, height: 800 } })
      const problems = []
      page.on("pageerror", (error) => problems.push(error.message))
      await page.goto(`${server.url}/#token=${TOKEN}`)
      const open = (session) => page.evaluate(`location.hash = "session=${session}"`)
      const soon = (read) => expect.poll(read, { timeout: 20_000 })
      const shows = (selector, text) => soon(() => page.locator(selector).innerText()).toMatch(text)
      const [talk, waterfall, request, bar] = [
        '[aria-label="Conversation"]',
        ".waterfall",
        ".request",
        ".session > .bar"
      ]
      const click = (name) => page.getByRole("button", { name }).first().click()

      await open("hook")
      await shows(talk, /given by faq\/ping\s+pong[^]*not sent · \$0\s+answered by faq\/hours\s+Nine/)
      await shows(request, /not sent[^]*As made[^]*faq\/hours answered in the model's place[^]*hours/)

      await open("cache")
      await shows(
        request,
        /broke at the system prompt\s+clock\/now changed its part of the system prompt \(entry \d+\)\s+\d+ parts/
      )
      expect(await page.locator(".request mark").allInnerTexts()).toEqual(["10", "11"])
      await click("Plugins")
      await shows(request, /polite\/kind changed the system prompt/)

      await open("replaced")
      await shows(talk, /prompt replaced by privacy\/mask\s+\[masked\][^]*key\s+result replaced/)
      await shows(request, /result of key \(ok\)\s+\*\*\*\s+replaced by privacy\/redact[^]*replaced by privacy\/swap/)
      await click(/^key/)
      await shows(talk, /result replaced by privacy\/redact\s+\*\*\*/)

      await open("child")
      await shows(
        talk,
        /agent\.start[^]*2\.0 s\s+ok\s+Open the child kid →\s+done · 3 steps · 37k in · 2k out · \$0\.75/
      )
      await shows(waterfall, /61,725 in · 3,390 out · \$1\.25, with children/)
      await shows(
        waterfall,
        /slowest\s+2\.0 s\s+ok\s+kid →\s+2\.0 s\s+37k in · 2k out\s+approval\s+1 min\s+approved\s+model/
      )
      await shows(bar, /\$1\.25, with children/)

      // The parent takes two steps and then hears the report, and the child takes one.
      await open("aside")
      await shows(bar, /\$1\.00, with children/)

      await open("retry")
      await shows(talk, /400 ms · .*\$0\.25\s+waited 20\.0 s to retry/)
      await shows(waterfall, /model #\d+\s+400 ms[^]*wait to retry\s+20\.0 s\s+rate-limit/)
      await shows(request, /400 ms · waited 20\.0 s to retry · 12,345 tokens in · 678 out · \$0\.25/)

      await open("slow")
      await shows(waterfall, /slowest: build/)
      const hidden = () =>
        page.locator('[aria-label="Waterfall"]').evaluate((list) => list.scrollHeight - list.clientHeight)
      expect(await hidden()).toBeGreaterThan(0)
      await click("Expand")
      await soon(hidden).toBe(0)
      await shows(waterfall, /1 min 31 s[^]*build\s+slowest\s+2 min 25 s/)

      await open("cost")
      await shows(talk, /\$0\.25[^]*cost unknown/)
      await shows(waterfall, /678 out · cost unknown/)
      await shows(bar, /over \$0\.25 \(part unknown\)/)
      expect(problems).toEqual([])
    }
    return site(runtime, look, { inspector: true, authenticate: bearer })
  }
)
