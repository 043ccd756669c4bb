import { Effect, Latch, Stream } from "effect"
import { Capstan } from "effect-capstan"
import { Tapes, TapeStore } from "effect-capstan/tape"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { site } from "../builtin/http/site.ts"
import { desk } from "../channel/desk.ts"
import { call, reply } from "../harness.ts"
import { bearer, executablePath, launch, sendFrom, TOKEN } from "./browser.ts"
import { showcase } from "./showcase.ts"

const PATIENCE = 30_000
const soon = (read) => expect.poll(read, { timeout: PATIENCE })

describe.skipIf(!executablePath)(
  "the inspector in Chromium (needs CAPSTAN_TEST_CHROMIUM)",
  { timeout: 120_000 },
  () => {
    let browser
    beforeAll(async () => void (browser = await launch()), 120_000)
    afterAll(() => browser?.close(), 60_000)

    /** Whatever the page does, it throws nothing, breaks no policy, asks only its server, and shows the token to nobody. */
    const visit = (runtime, fragment, use, { before = async () => {}, link = `&token=${TOKEN}`, ...options } = {}) =>
      site(
        runtime,
        async ({ url }, run) => {
          await before(run)
          const page = await browser.newPage({ viewport: { width: 1400, height: 1000 } })
          page.setDefaultTimeout(PATIENCE)
          const [problems, requests] = [[], []]
          page.on("pageerror", (error) => problems.push(error.message))
          page.on("console", (said) => said.text().startsWith("Failed to load resource") || problems.push(said.text()))
          page.on("request", (request) => requests.push(request))
          const region = (name) => page.getByRole("region", { name, exact: true })
          const button = (name) => page.getByRole("button", { name, exact: typeof name === "string" })
          try {
            const response = await page.goto(`${url}#${fragment}${link}`)
            const says = (name, text) => soon(() => region(name).innerText()).toMatch(text)
            const press = (key) => page.keyboard.press(key)
            await use({ page, run, region, button, requests, response, says, press })
            expect(problems).toEqual([])
            expect(requests.filter((each) => !each.url().startsWith(url) || each.headers().referer)).toEqual([])
            expect([page.url(), ...requests.map((each) => each.url())].filter((each) => each.includes(TOKEN))).toEqual(
              []
            )
          } finally {
            await page.close()
          }
        },
        { inspector: true, authenticate: bearer, ...options }
      )

    it("answers what the model saw, who changed it, why a call was denied and why the cache missed", () =>
      visit(showcase(), "session=cart-rounding", async ({ button, page, press, region, says }) => {
        await says("Conversation", /git\/no-force: deny[^]*main is protected/)
        await says("Conversation", /git\/publishing: allow[^]*-return total\n+\+const cents/)
        await says(
          "Waterfall",
          /fs\.edit[^]*reviewer →\s+[\d.]+ m?s\s+[\d.]+k in[^]*denied[^]*…\s+waiting\s+approval\s+…/
        )
        await says("Request", /The cached prefix ends here\n/)
        await button("Approve").waitFor()
        const below = (list) => list.scrollHeight - list.scrollTop - list.clientHeight
        await soon(() => region("Conversation").evaluate(below)).toBeLessThan(2)
        await press("k")
        await says("Request", /broke at the system prompt\s+status\/branch rewrote this request[^]*\+Review: passed/)
        expect(await page.getByRole("slider").getAttribute("aria-valuetext")).toMatch(
          /^Step 11: 17k tokens · 9% cached/
        )
        await page.getByRole("slider").press("ArrowLeft")
        await button("Plugins").click()
        await says("Request", /Rewritten by status\/branch[^]*ci\/quiet: rewrote[^]*\+\s+"command": "CI=1 npm test"/)
        await button("As sent").click()
        await says("Request", /tool fs\.read[^]*system\s+You maintain the shop's checkout\. Review: not yet/)

        await page.getByRole("link", { name: /Open the child reviewer/ }).click()
        await says("Conversation", /It is right/)
        await page.getByRole("link", { name: /Open the parent/ }).click()
        await button("Approve").click()
        await says("Conversation", /Pushed to fix-rounding/)
        await region("Conversation").press("Home")
        await says("Conversation", /Reasoning\s+Rounding, most likely/)
        await soon(() => region("Conversation").getByRole("cell").allInnerTexts()).toEqual(["3 × 1.10", "3.31", "3.30"])

        await press("p")
        await says("Plugins", /ToolCall\s+ci\/quiet[^]*validate the arguments\s+git\/no-force[^]*git\/publishing/)
        await says("Plugins", /ci\s+before_tool_call quiet\s+activates\s+off\s+git\s.*\s+activates\s+in force/)

        await press("/")
        await page.keyboard.type("exact")
        await soon(() => page.getByRole("list", { name: "Sessions" }).getByRole("link").count()).toBe(1)
        // Where the link leads comes from a request of its own.
        await page.locator(".hit").waitFor()
        await press("ArrowDown")
        await press("Enter")
        await says("Conversation", /Entry 2 is hidden from the model[^]*out of date[^]*Anchor: published/)
      }))

    it("sends, steers, denies and cancels, and keeps the list of sessions up to date", () => {
      const d = desk()
      return visit(d, "", async ({ button, page, press, run, says }) => {
        const send = (...given) => sendFrom(page, ...given)
        await page.getByText("There are no sessions yet.").waitFor()
        await press("n")
        await send("pay")
        await page.getByLabel("A reason, if you like").fill("Too much")
        await soon(() => page.getByRole("list", { name: "Sessions" }).innerText()).toMatch(
          /waiting\s+pay\s+now · 10 in/
        )
        await button("Deny").click()
        await says("Conversation", /asking\/pay: ask[^]*re: A person denied this: Too much/)
        expect(d.paid).toEqual([])

        await send("hold")
        await run(d.held)
        await button("Cancel").click()
        await says("Conversation", /The message was cancelled/)

        await send("hold")
        await run(d.held)
        await send("turn left", "Control+Enter")
        await run(d.release)
        await says("Conversation", /steer\w*\s+turn left[^]*re: turn left/)
      })
    })

    it("shows a reply as it streams, once when it is whole, and not after a reset", () => {
      const gate = Latch.makeUnsafe()
      const whole = reply([{ type: "text", text: "Half and half" }])
      const script = () =>
        Stream.concat(Stream.make({ kind: "text", delta: "Half" }), Stream.fromEffect(Effect.as(gate.await, whole)))
      return visit(desk({ script }), "session=s", async ({ page, region, requests, run, says }) => {
        const listening = () => requests.find((each) => each.url().includes("/events?"))
        await soon(listening).toBeDefined()
        await listening().response()
        await page.getByLabel("Message").fill("hi")
        await page.getByLabel("Message").press("Enter")
        await says("Conversation", /hi\s+Half\s*$/)
        await run(gate.open)
        await says("Conversation", /hi\s+model.*\s.*\s+Half and half\s*$/)
        await run(Tapes.reset({ namespace: "default", session: "s" }))
        await region("Conversation").waitFor({ state: "detached" })
      })
    })

    it("keeps text as text", () => {
      const markup = `<img src="/leak" onerror="document.title='ran'"><script>document.title='ran'</script>`
      const text = `${markup}\n\n![chart](http://127.0.0.1/leak.png) [run](javascript:alert(1)) [near](/leak)`
      const script = [[{ type: "text", text }, call(markup, { [markup]: "a\u202Eb" })], `${"> ".repeat(500)}deep`]
      const content = [
        { type: "text", text },
        { type: "image", mediaType: "image/png", data: "http://127.0.0.1/leak.png" }
      ]
      const before = (run) => run(Capstan.processInbound({ session: markup, content }))
      const look = async ({ page, region, response, says }) => {
        await says("Conversation", /<script>document\.title[^]*\[image: chart\][^]*a\\u202eb[^]*deep/)
        await says("Request", /prefix ends/)
        expect(await page.locator("body img, body script").count()).toBe(0)
        const links = await region("Conversation")
          .locator(".markdown a")
          .evaluateAll((all) => all.map(({ href, rel }) => `${href} ${rel}`))
        expect(new Set(links)).toEqual(new Set(["http://127.0.0.1/leak.png noreferrer noopener"]))
        expect(await page.title()).toBe(`${markup} · Capstan`)
        expect(response.headers()["content-security-policy"]).toMatch(
          /^default-src 'none'; script-src 'self'; .*img-src data:;/
        )
      }
      return visit(desk({ script }), `session=${encodeURIComponent(markup)}`, look, { before })
    })

    it("shows an image that is stored in a sidecar", () => {
      const pixel = Buffer.from("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7", "base64")
      const data = Buffer.concat([pixel, Buffer.alloc(2000)]).toString("base64")
      const content = [{ type: "image", mediaType: "image/gif", data }]
      const before = (run) => run(Capstan.processInbound({ session: "s", content }))
      const look = ({ region }) =>
        soon(() =>
          region("Conversation")
            .locator("img")
            .evaluate(({ naturalWidth }) => naturalWidth)
        ).toBe(1)
      return visit(desk({ script: ["ok"] }), "session=s", look, { before })
    })

    it("shows arguments of any depth as text, and loses only the row that it cannot draw", () => {
      const deep = { ...call("echo", {}), arguments: `{"text":${"[".repeat(20_000)}${"]".repeat(20_000)}}` }
      const before = (run) => run(Capstan.processInbound({ session: "s", content: "hi" }))
      const look = async ({ page, says }) => {
        await says("Conversation", /hi[^]*\{"text":\[\[\[[^]*nested more than[^]*the end/)
        await page.route(/\/tape\?/, async (route) => {
          const response = await route.fetch()
          await route.fulfill({ response, body: (await response.text()).replace('"content":"hi"', '"content":null') })
        })
        await page.reload()
        await says("Conversation", /This cannot be shown[^]*the end/)
        await page.unrouteAll({ behavior: "ignoreErrors" })
      }
      return visit(desk({ script: [[deep], "the end"] }), "session=s", look, { before })
    })

    it("asks for the token, says why it cannot send, and is light or dark, under a prefix", () => {
      const look = async ({ button, page, press }) => {
        await page.getByLabel("Token").fill("wrong")
        await press("Enter")
        await page.getByText("That token is not this server's.").waitFor()
        await page.getByLabel("Token").fill(TOKEN)
        await press("Enter")
        await page.getByText("Sending is off. There is no key.").waitFor()
        expect([await page.getByLabel("Message").count(), await button("New session").isDisabled()]).toEqual([0, true])

        const ground = () => page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        expect(await ground()).toBe("rgb(255, 255, 255)")
        await page.emulateMedia({ colorScheme: "dark" })
        expect(await ground()).toBe("rgb(20, 21, 26)")
        await press("t")
        await page.reload()
        await button("Theme").waitFor()
        expect(await ground()).toBe("rgb(255, 255, 255)")
      }
      return visit(desk(), "session=s", look, { link: "", prefix: "/agent", readOnly: "There is no key." })
    })

    it("draws only what is in sight of 10,000 entries, and reaches any of them", () => {
      const turn = (n) => [
        { kind: "turn_started", turn: `t${n}`, agent: "a" },
        { kind: "message", message: { role: "user", content: `question ${n}` } },
        {
          kind: "model_call",
          durationMs: 5,
          usage: { inputTokens: 20 * n, outputTokens: 9, cacheReadTokens: n === 1_902 ? 0 : 20 * n }
        },
        {
          kind: "message",
          message: {
            role: "assistant",
            content: [{ type: "text", text: `answer **${n}**${"\n- more".repeat(n % 5)}` }]
          }
        },
        { kind: "turn_ended", turn: `t${n}`, status: "done" }
      ]
      const entries = Array.from({ length: 2_000 }, (_, n) => turn(n + 1))
        .flat()
        .map((entry, position) => ({ position, at: position, ...entry }))
      const append = TapeStore.use((store) =>
        Effect.flatMap(store.acquire({ namespace: "default", session: "long" }), (lease) =>
          store.append(lease, entries)
        )
      )
      const look = async ({ page, region, says }) => {
        await says("Conversation", /answer 2000/)
        await says("Request", /3998 parts unchanged/)
        expect((await page.locator("polyline").getAttribute("points")).match(/,1\b/g)).toHaveLength(1)
        await page.evaluate(`location.hash = "session=long&at=4997"`)
        await says("Conversation", /question 1000\n/)
        await says("Request", /1998 parts unchanged/)
        await region("Conversation").press("Home")
        await says("Conversation", /^Turn 1\n/)
        expect(await page.locator("*").count()).toBeLessThan(1_000)
      }
      return visit(desk(), "session=long", look, { before: (run) => run(Effect.scoped(append)) })
    })
  }
)
