import { Effect } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { expect, it, onTestFinished } from "vitest"
import "../../examples/support-desk/desk.test.ts"
import { executablePath, launch } from "../inspector/browser.ts"
import { checkout, temporaryFolder } from "../package/workspace.ts"
import { FROM_SOURCE } from "../prelinked/flags.ts"
import { always, chat, serve } from "../provider/loopback.ts"

const MAIN = join(checkout, "examples/support-desk/main.ts")
const PATIENCE = 30_000
const soon = (read) => expect.poll(read, { timeout: PATIENCE })

const start = async (program, folder, settings = {}) => {
  const env = { PORT: "0", DESK_DATA: folder, NO_COLOR: "1", ...settings }
  const child = spawn(process.execPath, [...FROM_SOURCE, program], { env })
  onTestFinished(() => void child.kill("SIGKILL"))
  const ended = once(child, "exit")
  let output = ""
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (piece) => (output += piece))
  await soon(() => output).toMatch(/Listening on \S+\s/)
  const url = /Listening on (\S+)/.exec(output)[1]
  const as = (user) => async (method, path, body) => {
    const headers = { authorization: `Bearer ${user}`, "content-type": "application/json" }
    const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) })
    return response.ok ? response.json() : response.status
  }
  return { url, ended, as }
}

const refundsIn = (folder) => {
  const books = new DatabaseSync(join(folder, "orders.db"))
  const rows = books.prepare("SELECT key, amount FROM refunds").all()
  books.close()
  return rows
}

it("the desk pays a refund once through a kill, keeps callers apart, and gives a shop its own model", async () => {
  const folder = temporaryFolder()
  const first = await start(join(import.meta.dirname, "supportDeskChild.ts"), folder)
  const [ada, alan, sam, gil] = ["ada", "alan", "sam", "gil"].map(first.as)
  const ask = async (user, session, content) =>
    (await user("POST", "/agent/messages", { session, content, wait: 30 })).outcome
  const approve = (user, { pending }) => user("POST", `/agent/approvals/${pending[0].id}`, { approved: true })

  const asked = await ask(ada, "s", "Refund $120 on order 2")
  expect([await approve(ada, asked), await approve(alan, asked), await approve(gil, asked)]).toEqual([403, 403, 404])
  expect(await approve(sam, await ask(sam, "own", "Refund $1 on order 4"))).toBe(403)
  expect([await alan("GET", "/agent/tape?session=s"), await alan("POST", "/summaries/s")]).toEqual([403, 403])
  expect([await gil("POST", "/summaries/s"), await first.as("eve")("DELETE", "/me")]).toEqual([404, 401])

  // The kill may come before the response.
  await Promise.allSettled([approve(sam, asked)])
  expect(await first.ended).toEqual([null, "SIGKILL"])
  expect(refundsIn(folder)).toHaveLength(1)

  const secondLife = Effect.gen(function* () {
    const provider = yield* serve(always(chat.start + chat.end, 200, { "content-type": "text/event-stream" }))
    const settings = { GLOBEX_MODEL: "openai:own", GLOBEX_API_KEY: "globex-key", GLOBEX_BASE_URL: provider.baseUrl }
    yield* Effect.promise(async () => {
      const { as, url } = await start(MAIN, folder, settings)
      const messages = async () =>
        (await as("ada")("GET", "/agent/tape?session=s")).entries.flatMap(({ message }) => message ?? [])
      await soon(async () => JSON.stringify(await messages())).toContain("The money is on its way.")
      const result = (await messages()).at(-2)
      expect(result).toMatchObject({ status: "ok", content: "Refunded $120 on order 2." })
      expect(refundsIn(folder)).toEqual([{ key: result.callId, amount: 120 }])

      const parts = [{ type: "text", text: "Refund $5 on order 3" }]
      const streamed = await fetch(`${url}/agent/chat`, {
        method: "POST",
        headers: { authorization: "Bearer alan", "content-type": "application/json" },
        body: JSON.stringify({ id: "lamp", messages: [{ id: "1", role: "user", parts }] })
      })
      expect(await streamed.text()).toMatch(/Contacting the bank…","preliminary":true[^]*Refunded \$5/)

      expect((await ask(as("grace"), "s", "My card is 4242 4242 4242 4242")).text).toBe("Hi")
      expect(provider.requests).toMatchObject([
        { headers: { authorization: "Bearer globex-key" }, body: { model: "own" } }
      ])
      expect(provider.requests[0].raw).toMatch(/shop globex.*My card is \[card\]/)
    })
  })
  await Effect.runPromise(Effect.scoped(secondLife))
})

it.skipIf(!executablePath)(
  "the desk's page, in Chromium (needs CAPSTAN_TEST_CHROMIUM)",
  { timeout: 120_000 },
  async () => {
    const folder = temporaryFolder()
    const [{ url }, browser] = await Promise.all([start(MAIN, folder), launch()])
    onTestFinished(() => browser.close())
    const problems = []
    const open = async (user) => {
      const page = await browser.newPage({ viewport: { width: 900, height: 900 } })
      page.setDefaultTimeout(PATIENCE)
      page.on("pageerror", (error) => problems.push(error.message))
      await page.goto(`${url}/?as=${user}`)
      const press = (name) => page.getByRole("button", { name, exact: true }).last().click()
      const text = () => page.locator("body").innerText()
      const say = async (words, button = "Send") => (await page.getByLabel("Message").fill(words), press(button))
      const rests = () => page.locator("main[aria-busy=false]").waitFor()
      return { page, press, text, say, rests, shows: (pattern) => soon(text).toMatch(pattern) }
    }
    const stored = () =>
      readdirSync(folder)
        .filter((name) => name.startsWith("tapes.db"))
        .map((name) => readFileSync(join(folder, name), "latin1"))
        .join("")
    const [ada, sam] = [await open("ada"), await open("sam")]

    await ada.say("Charge 4242 4242 4242 4242")
    await ada.shows('I read "Charge [card]"')
    await ada.rests()
    expect(stored()).not.toContain("4242 4242")
    await ada.press("Edit")
    await ada.say("Show my orders", "Save")
    await ada.shows("Order 2: Espresso machine, $500")
    expect(await ada.text()).not.toMatch(/Charge|Desk lamp/)

    await ada.say("Refund $30 on order 1")
    await ada.shows(/Passed to a colleague.\s+Refunded \$30 on order 1./)
    await ada.press("Regenerate")
    await ada.shows(/\$10 left to refund[^]*still stands/)

    const buffer = Buffer.from("%PDF-1.4 a receipt")
    await ada.page.getByLabel("Attachments").setInputFiles({ name: "receipt.pdf", mimeType: "application/pdf", buffer })
    await ada.say("It leaks!")
    await ada.shows(/Attached: receipt.pdf[^]*I have the file/)

    // The staff answer before any of the page's polls has listed the request.
    await ada.page.route(/\/approvals\?/, (route) => route.abort())
    await ada.say("Refund $499 on order 2")
    await ada.shows("Sent to our staff")
    await sam.press("Deny")
    await sam.shows("Refunds to approve: 0")
    await ada.page.unrouteAll({ behavior: "ignoreErrors" })
    await ada.shows(/A person denied this.\s+I could not/)
    expect(await ada.text()).not.toContain("Sent to our staff")

    await ada.say("Refund $500 on order 2")
    await ada.shows("Sent to our staff")
    await sam.shows("Refund $500")
    await ada.say("Any news?")
    await ada.shows('I read "Any news?"')
    await ada.rests()
    await sam.press("Summarise")
    await sam.shows(/The customer said: Show my orders .* Any news\? \(upset\)/)
    await ada.page.reload()
    await ada.shows("Requests with our staff: 1")
    await sam.press("Approve")
    await ada.shows(/Show my orders[^]*Refunded \$500 on order 2.\s+The money is on its way./)
    await sam.shows("Refunds to approve: 0")
    await ada.press("Regenerate")
    await ada.shows("still stands")
    // That notice comes as the turn begins.
    await ada.rests()

    expect(refundsIn(folder).map(({ amount }) => amount)).toEqual([30, 500])

    const words = ["It leaks", buffer.toString("base64")]
    expect(words.filter((each) => stored().includes(each))).toEqual(words)
    await Promise.all([ada.page.waitForEvent("load"), ada.press("Forget me")])
    await ada.shows("How can we help?")
    expect(words.filter((each) => stored().includes(each))).toEqual([])
    expect(await ada.text()).not.toContain("It leaks")
    expect(problems).toEqual([])
  }
)
