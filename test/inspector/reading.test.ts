import { Effect, Latch, Layer, Logger, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Wait } from "effect-capstan/agent"
import { Router } from "effect-capstan/channel"
import { ProviderError, textOf } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { ModelCall } from "effect-capstan/stage"
import { Tapes } from "effect-capstan/tape"
import { Eval } from "effect-capstan/testing"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { asking, bank } from "../agent/family.ts"
import { site } from "../builtin/http/site.ts"
import { call, reply, scripted } from "../harness.ts"
import { bearer, executablePath, launch, TOKEN } from "./browser.ts"

const PATIENCE = 30_000
const soon = (read) => expect.poll(read, { timeout: PATIENCE })

const ending = (text, finish) => Stream.make(reply([{ type: "text", text }], finish))
const stalled = Latch.makeUnsafe()

/** By what the model was last told. Anything else is repeated, over several lines. */
const replies = {
  cut: ending("The first half", "length"),
  break: Stream.fail(new ProviderError({ reason: "invalid-request", message: "Broken." })),
  refuse: ending("I would rather", "refusal"),
  stall: Stream.concat(
    Stream.make({ kind: "text", delta: "So far so" }),
    Stream.fromEffect(Effect.andThen(stalled.open, Effect.never))
  ),
  ramble: Stream.concat(Stream.make({ kind: "text", delta: `${"More\n\n".repeat(40)}and so on.` }), Stream.never),
  delegate: [call("note"), call("agent.start", { agent: "helper", task: "Help." })],
  note: call("note"),
  pay: call("pay", { amount: 1 }),
  nap: call("nap"),
  invoice: call("agent.handoff", { agent: "billing" })
}
const script = ({ messages }) => {
  const said = textOf(messages.at(-1).content)
  return replies[said] ?? `Heard${"\n\nand".repeat(4)} ${said.slice(0, 6)}.`
}

const office = Plugin.make("office")
  .tool(Tool.make("note"), () => "noted")
  .tool(Tool.make("nap").annotate(Tool.Idempotent, true), () => Wait.sleep("3 days"))
  .beforeLlmCall("mute", ({ messages }) => (messages.at(-1).content === "nothing" ? ModelCall.finish("") : undefined))
  .agent(Agent.make({ name: "helper" }))
const billing = Agent.make({ name: "billing" })
const triage = Agent.make({ name: "triage", plugins: [office, bank().plugin, asking], handoffs: [billing] })
const runtime = Router.layer().pipe(
  Layer.provideMerge(Capstan.layer({ agents: [triage, billing] })),
  Layer.provide(scripted(script).layer),
  Layer.provideMerge(Logger.layer([]))
)

describe.skipIf(!executablePath)("reading in the inspector (needs CAPSTAN_TEST_CHROMIUM)", { timeout: 120_000 }, () => {
  const [closing, problems] = [Promise.withResolvers(), []]
  let browser, page, run, api, served
  beforeAll(async () => {
    const opened = Promise.withResolvers()
    const use = (...given) => (opened.resolve(given), closing.promise)
    served = site({ open: () => Effect.provide(runtime) }, use, { inspector: true, authenticate: bearer })
    const [server, runner] = await Promise.race([opened.promise, served])
    ;[api, run, browser] = [server.as(`Bearer ${TOKEN}`), runner, await launch()]
    page = await browser.newPage({ viewport: { width: 1280, height: 800 } })
    page.setDefaultTimeout(PATIENCE)
    page.on("pageerror", (error) => problems.push(error.message))
    await page.goto(`${api.url}/#token=${TOKEN}`)
  }, 120_000)
  afterAll(async () => {
    await browser?.close()
    closing.resolve()
    await served
    expect(problems).toEqual([])
  }, 60_000)

  const say = async (session, ...contents) => {
    for (const content of contents) await api.say(content, { session })
  }
  const open = (fragment) => page.evaluate((hash) => void (location.hash = hash), fragment)
  const region = (name) => page.getByRole("region", { name, exact: true })
  const says = (name, text) => soon(() => region(name).innerText()).toMatch(text)
  const link = (name) => page.getByRole("link", { name })
  const marked = () => page.locator(".row[aria-current=true]")
  const below = () => region("Conversation").evaluate((list) => list.scrollHeight - list.scrollTop - list.clientHeight)

  /** Whether a finger on the middle of an element would touch it. */
  const isInSight = (locator) =>
    locator.evaluate((element) => {
      const { x, y, width, height } = element.getBoundingClientRect()
      return element.contains(document.elementFromPoint(x + width / 2, y + height / 2))
    })
  const sees = (locator) => soon(() => isInSight(locator)).toBe(true)
  const seesReply = (to) => sees(region("Conversation").getByText(`and ${to}.`))

  it("brings each reply into sight, stays where a person has scrolled, and follows again on l", async () => {
    await open("session=chat")
    for (const word of ["one", "two", "three", "four", "five", "six"]) {
      await page.getByLabel("Message").fill(word)
      await page.getByLabel("Message").press("Enter")
      await seesReply(word)
      await soon(() => page.getByLabel("Message").inputValue()).toBe("")
    }
    await region("Conversation").hover()
    await page.mouse.wheel(0, -5000)
    await seesReply("one")
    await say("chat", "seven")
    await page.getByText("7 turns").waitFor()
    expect(await below()).toBeGreaterThan(500)
    await page.keyboard.press("Escape")
    await page.keyboard.press("l")
    await seesReply("seven")
    await api.say("ramble", { session: "chat", wait: 0 })
    await seesReply("so on")
    await api.call("/cancel", { session: "chat" })
    await sees(page.getByText("The message was cancelled"))
  })

  it("shows a person's text as it was typed", async () => {
    const typed = "fix __init__.py, 2*3*4\n  # <b>`now`</b>\n\n1) [a](b)"
    await say("typed", typed)
    await open("session=typed")
    await soon(() => page.locator(".said").innerText()).toBe(typed)
  })

  it("says when a reply was cut off, refused, empty or interrupted, and only then", async () => {
    await say("flaws", "cut", "refuse", "nothing")
    await api.say("stall", { session: "flaws", wait: 0 })
    await run(stalled.await)
    await api.call("/cancel", { session: "flaws" })
    await open("session=flaws")
    await says("Conversation", /So far so\s+interrupted The turn was stopped/)
    await says("Conversation", /I would rather\s+refused[^]*empty The model gave no answer/)
    await soon(() => page.locator(".waterfall .facts").innerText()).toBe("cost unknown")
    await region("Conversation").press("Home")
    await says("Conversation", /The first half\s+cut off The output limit.*\s+A note to the model about the cut-off/)
    await says("Conversation", /and The ou\.\s+The answer in one piece\s+Turn 2/)
  })

  it("tells of a failure once, and does not say that a sleeping turn waits for a person", async () => {
    await say("endings", "break", "nap")
    await open("session=endings")
    await says("Conversation", /Broken\.\s+Failed\s+The message was not answered[^]*nap[^]*Paused\s*$/)
    await api.call("/cancel", { session: "endings" })
  })

  it("finds a word by another of its forms, and shows it", async () => {
    await say("desk", "Before I order anything else from your shop, tell me about refunds")
    await page.getByLabel("Search sessions").fill("refund")
    await soon(() => page.locator(".sessions ul").innerText()).toMatch(/^desk\s.*refunds\s+now[^\n]*$/)
    expect(await page.locator(".hit").evaluate((hit) => hit.scrollWidth - hit.clientWidth)).toBe(0)
    await page.getByLabel("Search sessions").fill("")
  })

  it("returns from a child to its call, and marks the call that a link names", async () => {
    await say("parent", "before", "before", "delegate", "after", "after", "after", "after")
    const { entries } = await api.call("/tape?session=parent")
    await open(`session=${encodeURIComponent(entries.find(({ kind }) => kind === "child_started").session)}`)
    await link(/Open the parent/).click()
    await soon(() => marked().innerText()).toMatch(/^agent\.start/)
    await sees(marked())
    await region("Waterfall").getByRole("link", { name: /^note/ }).click()
    await soon(() => marked().innerText()).toMatch(/^note/)
    await open(`session=parent&at=${entries.findLast(({ kind }) => kind === "tool_started").position}`)
    await soon(() => marked().innerText()).toMatch(/^agent\.start/)
  })

  it("says what a link names that is not there", async () => {
    await say("short", "hi")
    const { entries } = await api.call("/tape?session=short")
    for (const [fragment, words] of [
      ["session=shrot", "No session “shrot” has been recorded"],
      [`session=short&at=${entries.length}`, `no entry ${entries.length}. Its last is ${entries.length - 1}.`],
      ["session=short&at=-1", "is not a position"],
      ["session=short&call=lost", "has no call “lost”"],
      ["view=evals&eval=lost", 'There is no eval "lost"']
    ]) {
      await open(fragment)
      await sees(page.getByText(words))
    }
  })

  it("shows handoffs and rewinds", async () => {
    await say("course", "note", "invoice")
    await open("session=course")
    await says("Conversation", /Handoff triage passed the conversation to billing\.\s+model/)
    expect(await region("Conversation").innerText()).not.toMatch(/Interrupted|Resumed/)
    await say("course", "more")
    await says("Conversation", /Turn 3\s+triage → billing/)
    await run(Tapes.rewind({ namespace: "default", session: "course" }, { before: 0 }))
    await says(
      "Conversation",
      /Turn 3\s+rewound[^]*Rewind The model no longer sees turns 1 to 3\. .* did: note\.\s+A note to the model about the rewind\s*$/
    )
    expect(await region("Conversation").innerText()).not.toMatch(/hidden/)
  })

  it("lists everything that waits, and opens each at its call", async () => {
    await open("view=waiting")
    await says("Waiting", /Nothing is waiting/)
    await Promise.all([say("till", "pay"), say("sleeper", "nap")])
    await api.say("Good morning", { session: "alarm", at: "2999-01-01T00:00:00Z", wait: 0 })
    await says("Waiting", /person 1\s+approval\s+till\s+pay[^]*time\s+sleeper[^]*wakes[^]*alarm\s+Good morning/)
    await region("Waiting").getByRole("link", { name: /till/ }).click()
    await soon(() => marked().innerText()).toMatch(/^pay/)
    await page.getByRole("button", { name: "Approve" }).click()
    await seesReply("paid 1")
  })

  it("puts an eval's variants side by side, and opens a case's session", async () => {
    const model = Demo.layer({ script: ({ system }) => (system.includes("terse") ? "Paris" : "Paris, or Lima") })
    const cases = ["Paris", "Lima"].map((city) => ({ id: city.toLowerCase(), input: "Which?", expected: city }))
    const variants = { plain: {}, terse: { system: "Be terse." } }
    const capitals = Eval.make({ name: "capitals", agent: Agent.make({ name: "atlas", model }), cases, variants })
    const scored = capitals.scorer("right", ({ answer, expected }) => answer.includes(expected))
    const { runs } = await run(Eval.run(scored, { namespace: "default" }))
    await open("")
    await page.reload()
    await link("Evals").click()
    await says("Evals", /plain\s+terse\s+right\s+1\.00[^]*0\.50[^]*-0\.50 within noise/)
    await says("Evals", /lima got worse\s+right 1[^]*right 0[^]*paris\s+right 1[^]*right 1/)
    await link("right 0").click()
    const { session } = runs.find((each) => each.variant === "terse" && each.case === "lima")
    await page.getByRole("heading", { name: session }).waitFor()
    await says("Conversation", /Which\?[^]*Paris/)
  })

  it("shows a tapped step's request on a small screen, with no heading over another", async () => {
    await say("small", "before", "delegate")
    for (const [width, height] of [
      [844, 340],
      [390, 700]
    ]) {
      await page.setViewportSize({ width, height })
      await open("session=small")
      await says("Conversation", /Open the child/)
      await region("Conversation")
        .getByRole("link", { name: /^model/ })
        .last()
        .click()
      await sees(
        region("Request")
          .getByText(/parts? unchanged/)
          .first()
      )
      const crowded = await page
        .locator("main header")
        .evaluateAll((headers) =>
          headers
            .filter(
              (each) =>
                each.scrollWidth > each.clientWidth ||
                [...each.children].some(
                  (child) => child.matches("h2, .bar > .brief") && child.scrollWidth > child.clientWidth
                )
            )
            .map((each) => each.innerText)
        )
      expect(crowded).toEqual([])
      expect(await region("Waterfall").evaluate((list) => list.scrollWidth - list.clientWidth)).toBe(0)
      await region("Waterfall").getByRole("link", { name: /^note/ }).click()
      await sees(marked())
    }
  })
})
