import { Effect, Latch, Stream } from "effect"
import { Capstan } from "effect-capstan"
import { askUser } from "effect-capstan/builtin"
import { ProviderError, textOf } from "effect-capstan/core"
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest"
import { site } from "../builtin/http/site.ts"
import { answer, desk } from "../channel/desk.ts"
import { call, reply } from "../harness.ts"
import { executablePath, launch, sendFrom } from "./browser.ts"

const PATIENCE = 30_000
const soon = (read) => expect.poll(read, { timeout: PATIENCE })

const secondHalf = Latch.makeUnsafe()
const scripts = {
  both: () => [call("pay", { amount: 1 }), call("pay", { amount: 2 })],
  ask: () => call("user.ask", { question: "Which colour?", choices: ["Red", "Deep blue"] }),
  busy: () => Stream.fail(new ProviderError({ reason: "rate-limit", message: "Slow down.", retryAfterMs: 50_000 })),
  halves: () =>
    Stream.concat(
      Stream.make({ kind: "text", delta: "First " }, { kind: "text", delta: "half" }),
      Stream.fromEffect(Effect.as(secondHalf.await, reply([{ type: "text", text: "First half, second half" }])))
    )
}
const script = (request) => scripts[textOf(request.messages.at(-1).content)]?.() ?? answer(request)

describe.skipIf(!executablePath)(
  "sending from the inspector (needs CAPSTAN_TEST_CHROMIUM)",
  { timeout: 120_000 },
  () => {
    const d = desk({ script, plugins: [askUser], recover: false })
    const options = { inspector: true, authenticate: () => Effect.succeed({ namespace: "default" }) }
    const [over, problems] = [Promise.withResolvers(), []]
    let browser, page, http, run, served

    beforeAll(async () => {
      browser = await launch()
      page = await browser.newPage({ viewport: { width: 1280, height: 800 } })
      page.setDefaultTimeout(PATIENCE)
      page.on("pageerror", (error) => problems.push(error.message))
      await new Promise((ready, fail) => {
        served = site(d, (...given) => (ready(([http, run] = given)), over.promise), options).catch(fail)
      })
    }, 120_000)
    afterEach(() => expect(problems).toEqual([]))
    afterAll(async () => {
      await browser?.close()
      over.resolve()
      await served
    }, 60_000)

    const open = async (session, url = http.url) => {
      await page.goto(`${url}#session=${session}`)
      await page.getByRole("heading", { name: session, exact: true }).waitFor()
    }
    const button = (name) => page.getByRole("button", { name, exact: true })
    const says = (selector, text) => soon(() => page.locator(selector).innerText()).toMatch(text)
    const box = () => page.getByLabel("Message", { exact: true })
    const type = async (text) => (await box().fill(text), box().press("Enter"))
    const send = (...given) => sendFrom(page, ...given)
    const heard = async (session) =>
      (await run(d.read(session))).flatMap(({ message }) => (message?.role === "user" ? message.content : []))
    const statuses = async (client) =>
      Object.fromEntries((await client.call("/sessions")).sessions.map(({ session, status }) => [session, status]))

    /** Leaves in a session what a process would that was killed at this point of another. */
    const killedCopy = Effect.fnUntraced(function* (from, session) {
      const [source, copy] = [from, session].map((name) => ({ namespace: "default", session: name }))
      const entries = yield* d.store.read(source)
      const started = `turn:${entries[0].key}`
      yield* d.store.enqueue(copy, { key: started, data: null })
      yield* d.store.append(yield* d.store.acquire(copy), entries, [started])
      for (const { data, key } of yield* d.store.inbox(source))
        yield* d.store.enqueue(copy, { key, data: { ...data, session } })
    }, Effect.scoped)

    it("tells a turn that runs from one whose process died, which goes on only when asked to", async () => {
      await http.say("hold", { session: "live", wait: 0 })
      await run(d.held)
      const direct = run(Capstan.processInbound({ session: "direct", content: "hold" }))
      await run(d.held)
      for (const content of ["second", "third"]) await http.say(content, { session: "live", wait: 0 })
      for (const session of ["dead", "given-up"]) await run(killedCopy("live", session))
      for (const session of ["program", "program-2"]) await run(killedCopy("direct", session))

      const truth = { live: "running", direct: "running", dead: "unfinished", program: "unfinished" }
      expect(await statuses(http)).toMatchObject(truth)
      const lookOn = async (other) => {
        expect(await statuses(other)).toMatchObject(truth)
        expect(await other.call("/resume", { session: "dead" })).toMatchObject({ code: 403 })
        await open("live", other.url)
        await says(".waterfall", /Turn 1\s+running[^]*hold[^]*running/)
        await open("dead", other.url)
        await says(".composer", /This turn is unfinished[^]*second/)
        expect(await button("Resume").isDisabled()).toBe(true)
      }
      await site(d, lookOn, { ...options, readOnly: "Only look." })

      await open("dead")
      await says(".sessions", /dead\s+unfinished/)
      await says(".waterfall", /Turn 1\s+unfinished/)
      await soon(() => page.locator(".waterfall .brief").innerText()).not.toMatch(/^\d/)
      await says(".call", /hold\s+unfinished/)
      const before = await run(d.read("dead"))
      await type("hello?")
      await says(".composer", /Not sent\. Resume or abandon/)
      await button("Withdraw").first().click()
      await says(".queued", /^queued\s+third\s+Withdraw$/)
      expect(await run(d.read("dead"))).toEqual(before)
      // The tape arrives before any newer word of the queue.
      const late = Promise.withResolvers()
      await page.route(/\/queue\?/, (route) => late.promise.then(() => route.continue()))
      await button("Resume").click()
      await says(".talk", /Resumed[^]*re: third/)
      expect([await heard("dead"), await box().inputValue()]).toEqual([["hold", "third"], "hello?"])
      expect(await page.locator(".talk").innerText()).not.toMatch(/Not sent|is unfinished|queued/)
      late.resolve()
      await page.unrouteAll({ behavior: "ignoreErrors" })

      await open("given-up")
      await button("Abandon").click()
      await says(".talk", /The message was cancelled[^]*re: third/)
      expect((await run(d.read("given-up"))).map(({ kind }) => kind)).not.toContain("turn_resumed")

      expect(await http.call("/resume", { session: "direct" })).toMatchObject({ resumed: false })
      expect(await http.call("/resume", { session: "program" })).toMatchObject({ resumed: true })
      expect(await http.call("/cancel", { session: "program-2" })).toMatchObject({ cancelled: true })
      await soon(() => statuses(http)).toMatchObject({ program: "idle", "program-2": "idle" })
      const ending = async (session) =>
        (await run(d.read(session))).findLast(({ kind }) => kind === "turn_ended").status
      expect([await ending("program"), await ending("program-2")]).toEqual(["done", "interrupted"])
      await run(d.release)
      await direct
    })

    it("approves one call for a double click, even if the other card has moved under the pointer", async () => {
      await open("two")
      await send("both")
      await soon(() => button("Approve").count()).toBe(2)
      // The tape and the queue come apart from the cards, and either could still move them.
      await says(".waterfall", /Turn 1\s+waiting/)
      await soon(() => page.locator(".queued li").or(button("Steer")).count()).toBe(0)
      await button("Approve").last().click({ trial: true })
      const { x, y } = await button("Approve").last().boundingBox()
      const asItMoves = await page.evaluateHandle(() => ({
        isDisabled: new Promise((resolve) => {
          const note = () => {
            const [only, other] = document.querySelectorAll(".approval .primary")
            if (only && !other) resolve(only.disabled)
          }
          new MutationObserver(note).observe(document.body, { childList: true, subtree: true })
        })
      }))
      await page.mouse.click(x + 5, y + 5)
      expect(await asItMoves.evaluate(({ isDisabled }) => isDisabled)).toBe(true)
      await button("Approve").click({ trial: true })
      expect(await button("Approve").boundingBox()).toMatchObject({ x, y })
      await page.mouse.move(x + 5, y + 5)
      await page.mouse.down({ clickCount: 2 })
      await page.mouse.up({ clickCount: 2 })
      await button("Deny").click()
      await says(".talk", /re: A person denied|denied[^]*re: /)
      const answers = (await run(d.read("two"))).filter(({ kind }) => kind === "approval_answered")
      expect([answers.map(({ approved }) => approved), d.paid.length]).toEqual([[true, false], 1])
    })

    it("says that a model call is being retried, after a reload too", async () => {
      await open("retry")
      await send("busy")
      await says(".composer", /Attempt 1 failed\. Trying again in \d\d s\. Slow down\./)
      await page.reload()
      await says(".composer", /Attempt 1 failed\. Trying again in \d\d s\. Slow down\./)
      await button("Cancel").click()
      await page.getByText("Attempt 1 failed").waitFor({ state: "detached" })
    })

    it("shows and withdraws what is queued, and keeps a reply's start and unsent text over a reload", async () => {
      await open("queue")
      await send("halves")
      await says(".talk", /First half/)
      await send("later")
      await send("never")
      await send("turn left", "Control+Enter")
      await box().fill("not yet\nsent")
      await page.reload()
      await says(".talk", /halves\s+First half\s+queued\s+later[^]*queued\s+never[^]*steer\s+turn left/)
      expect(await box().inputValue()).toBe("not yet\nsent")
      await button("Withdraw").last().click()
      await soon(() => button("Withdraw").count()).toBe(2)
      await button("Withdraw").last().click()
      await says(".queued", /^queued\s+later\s+Withdraw$/)
      const [{ key }] = (await http.call("/queue?session=queue")).messages
      expect(await http.call("/cancel", { session: "queue", key })).toMatchObject({ cancelled: false })
      await run(secondHalf.open)
      await says(".talk", /second half[^]*re: later/)
      expect(await heard("queue")).toEqual(["halves", "later"])
    })

    it("offers a question's choices, replies on Enter, and cancels a question only when told to", async () => {
      await open("question")
      await send("ask")
      await says(".call", /Which colour\?\s+Red, Deep blue/)
      await button("Deep blue").click()
      await says(".talk", /re: Deep blue/)
      await send("ask")
      await page.getByLabel("Your reply").fill("Green")
      await page.reload()
      await page.getByLabel("Your reply").press("Enter")
      await says(".talk", /re: Green/)
      await send("ask")
      await button("Red").waitFor()
      await page.setViewportSize({ width: 844, height: 340 })
      await type("Teal")
      await says(".composer", /Which colour\?\s+Red\s+Deep blue[^]*cancels the question above[^]*Not sent/)
      await soon(() => box().evaluate((element) => element.getBoundingClientRect().bottom)).toBeLessThan(340)
      await page.setViewportSize({ width: 1280, height: 800 })
      await button("Send as the reply").click()
      await says(".talk", /re: Teal/)
      await soon(() => box().inputValue()).toBe("")
      await send("ask")
      await box().fill("forget it")
      await button("Send anyway").click()
      await says(".talk", /re: forget it/)
      expect(await heard("question")).toEqual(["ask", "ask", "ask", "ask", "forget it"])
    })

    it("gives up on a send that has no answer, and takes it once when it is sent again", async () => {
      await page.clock.install()
      await open("lost")
      await page.route(/\/messages$/, (route) => route.fetch(), { times: 1 })
      await type("once")
      await says(".talk", /re: once/)
      await page.clock.fastForward(30_000)
      await says(".composer", /did not answer in 30 s\. The message may have arrived/)
      await page.reload()
      await box().press("Enter")
      await soon(() => box().inputValue()).toBe("")
      await send("once")
      await send("end")
      await says(".talk", /re: end/)
      expect(await heard("lost")).toEqual(["once", "once", "end"])
    })
  }
)
