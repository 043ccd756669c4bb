import { Effect } from "effect"
import { Capstan } from "effect-capstan"
import { Demo } from "effect-capstan/provider"
import { SqliteTapeStore, TapeStore } from "effect-capstan/tape"
import { join } from "node:path"
import { expect, it } from "vitest"
import { client } from "../builtin/http/site.ts"
import { expectOneLine } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const inspect = async (user, args, onTestFinished, env = {}) => {
  const { child, ended, sees } = user.start(["inspect", ...args], { env })
  onTestFinished(() => void child.kill("SIGKILL"))
  const link = new URL(await sees(/^http:\/\/127\.0\.0\.1:\d+\/\S*\n/))
  const token = env.CAPSTAN_TOKEN ?? link.hash.replace("#token=", "")
  return { ...client(link.origin, `Bearer ${token}`), stop: () => (child.kill("SIGINT"), ended) }
}

it.concurrent("opens a program's store with no model, and refuses to send", async ({ onTestFinished }) => {
  const user = sandbox()
  const store = SqliteTapeStore.layer({ filename: join(user.workspace, "own.db") })
  await Capstan.processInbound({ session: "s", content: "hi" }).pipe(
    Effect.provide(Capstan.layer()),
    Effect.provide([Demo.layer(), store]),
    Effect.runPromise
  )
  const { as, call, say, stop, url } = await inspect(user, ["--store", "sqlite:own.db"], onTestFinished, {
    CAPSTAN_TOKEN: "my-own"
  })
  expect(await (await fetch(url)).text()).toContain("inspector.js")
  expect(await call("/sessions")).toMatchObject({ sessions: [{ session: "s" }] })
  const { agents, readOnly } = await call("/host")
  expect([agents[0].name, readOnly]).toEqual(["capstan", expect.stringContaining('namespace "default"')])
  expect(await say("again")).toMatchObject({ code: 403, message: readOnly })
  for (const path of ["/host", "/request?session=s"]) expect(await as("").call(path)).toMatchObject({ code: 401 })
  expect(JSON.stringify(await stop())).not.toContain("my-own")
})

it.concurrent("leaves unfinished work alone until its session is sent to", async ({ onTestFinished }) => {
  const user = sandbox()
  const keyless = await inspect(user, [], onTestFinished)
  expect((await keyless.call("/host")).readOnly).toContain("no API key is set")
  await keyless.stop()

  const left = { kind: "message", id: "k", session: "s", at: 0, content: "left over", envelope: {} }
  await TapeStore.use((store) =>
    store.enqueue({ namespace: user.workspace, session: "s" }, { key: "message:k", data: left })
  ).pipe(Effect.provide(SqliteTapeStore.layer({ filename: join(user.home, "tapes.db") })), Effect.runPromise)
  const { call, say, stop } = await inspect(user, ["--model", "demo:echo"], onTestFinished)
  expect(await call("/host")).not.toHaveProperty("readOnly")
  expect((await say("hi", { session: "other" })).outcome.status).toBe("done")
  expect((await call("/tape?session=s")).entries ?? []).toEqual([])
  await say("go on")
  expect(JSON.stringify(await call("/tape?session=s"))).toContain("left over")
  expect(await stop()).toMatchObject({ status: 130 })
})

it.concurrent("tape request prints a request, where its prefix ends, and who rewrote it", async () => {
  const plugin = `import { Plugin } from "effect-capstan"
    export default Plugin.make("clock")
      .buildPrompt("mask", ({ envelope }) => envelope.content === "three" ? "3" : undefined)
      .beforeLlmCall("now", (request) => request.messages.at(-1).content === "3" ? { action: "finish", text: "No." } : ({ ...request, system: "At " + request.messages.length + "\\x1b[2J" }))`
  const { capstan } = sandbox({ "work/clock.mjs": plugin })
  for (const message of ["one", "two"])
    await capstan(["run", "--model", "demo:echo", "--session", "s", "--plugin", "./clock.mjs", message])
  const request = (...more) => capstan(["tape", "request", ...more])
  const { stdout } = await request("--diff", "s")
  expect(stdout).toMatch(/at the system prompt\.\n {2}clock\/now rewrote this request/)
  expect(stdout).toMatch(
    /prefix ends here.*\n~ \[system\]\n.*\n +-At 3\\u001b\[2J\n +\+At 6[^]*\+ \[user\]\n +two\n\nRewritten by clock\/now/
  )
  expect([stdout.includes("[tool fs.read]"), (await request("s")).stdout.includes("[tool fs.read]")]).toEqual([
    false,
    true
  ])
  expect(JSON.parse((await request("s", "--json")).stdout).request.messages.at(-1).content).toBe("two")
  await capstan(["run", "--model", "demo:echo", "--session", "s", "--plugin", "./clock.mjs", "three"])
  expect((await request("--diff", "s")).stdout).toMatch(
    /^Entry \d+: a step, .*\$0\nclock\/now answered in the model's place[^]*\[user\] as replaced by clock\/mask\n +3/
  )
  expectOneLine(await request("s", "0"), 1, /Entry 0 of session "s" is not a model call\. The nearest: \d+\./)
  expectOneLine(await capstan(["inspect", "--store", "sqlite:missing.db"]), 1, /missing\.db does not exist/)
})
