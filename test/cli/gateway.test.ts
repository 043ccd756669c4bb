import { once } from "node:events"
import { request } from "node:http"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { describe, expect, it } from "vitest"
import { audit } from "../../scripts/gateway/audit.ts"
import { client } from "../builtin/http/site.ts"
import { checkout, succeed, writeFiles } from "../package/workspace.ts"
import { FROM_SOURCE } from "../prelinked/flags.ts"
import { chunk, sse, streaming } from "../provider/loopback.ts"
import { expectOneLine, openai, sandbox, withServer } from "./capstan.ts"
import { plugin } from "./pluginFiles.ts"

/** Starts a gateway for the length of a test. */
const listen = async (user, args, onTestFinished, env = {}) => {
  const { child, ended } = user.start(["gateway", "--port", "0", ...args], { env })
  onTestFinished(() => void child.kill("SIGKILL"))
  let said = ""
  child.stderr.on("data", (piece) => (said += piece))
  const says = async (pattern) => {
    while (!pattern.test(said))
      if (await Promise.race([once(child.stderr, "data").then(() => false), ended])) expect(said).toMatch(pattern)
    return pattern.exec(said)[1]
  }
  const url = await says(/Listening on (\S+)\n/)
  const token = env.CAPSTAN_TOKEN ?? (await says(/Token: (\S+)/))
  return { ...client(url, `Bearer ${token}`), child, ended, says, token }
}

describe("capstan gateway", { concurrent: true, timeout: 120_000 }, () => {
  it("outlives a stray rejection, and stops at a signal though a plugin's code never returns", async ({
    onTestFinished
  }) => {
    const hooks = `.buildPrompt("stray", () => void Promise.reject(new Error("Oops")))
      .saveState("hang", ({ output }) => (output.includes("hang") ? new Promise(() => console.error("Hanging")) : undefined))`
    const user = sandbox({ "home/config.toml": `[gateway]\ndrain = "1 second"`, "work/bad.mjs": plugin("bad", hooks) })
    const args = ["--model", "demo:echo", "--plugin", "./bad.mjs"]
    const { child, ended, say, says } = await listen(user, args, onTestFinished)
    expect((await say("hi")).outcome.status).toBe("done")
    await says(/(left a rejected Promise behind.*Oops)/)
    expect((await say("hang", { wait: 0.5 })).code).toBe(202)
    await says(/(Hanging)/)
    child.kill("SIGTERM")
    expect(await ended).toMatchObject({ status: 1, stderr: expect.stringContaining('It is in "hang" of plugin "bad"') })
  })

  it("fires the schedules of config.toml and of the command", async ({ onTestFinished }) => {
    const user = sandbox({ "home/config.toml": `[gateway.schedules.tick]\ncron = "* * * * * *"\nmessage = "Tick"` })
    const schedule = (...args) => user.capstan(["schedule", ...args])
    expectOneLine(await schedule("add", "bad", "Hi", "--cron", "8am"), 2, /cron expression "8am"/)
    expect((await schedule("add", "once", "Tock", "--at", "2020-01-01T00:00:00Z")).status).toBe(0)
    const { events } = await listen(user, ["--model", "demo:echo"], onTestFinished)
    for (const [session, text] of Object.entries({ tick: "Tick", once: "Tock" }))
      expect((await (await events(`session=${session}`)).until("final")).at(-1).text).toContain(text)
    expect(JSON.parse((await schedule("list", "--json")).stdout)).toMatchObject({ name: "tick", cron: "* * * * * *" })
    expect((await schedule("remove", "tick")).stdout).toBe('Removed "tick".\n')
  })

  it("keeps to loopback, its token, its hosts and its origins", async ({ onTestFinished }) => {
    const user = sandbox({
      "home/config.toml": `[gateway]\nallowed-hosts = ["Agent.test"]\nallowed-origins = ["https://app.test/"]`
    })
    const { as, call, child, ended, say, token, url } = await listen(user, ["--model", "demo:echo"], onTestFinished)
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/)
    expect((await say("hi")).outcome.text).toContain('You said: "hi"')
    expect(await as("Bearer wrong").say("hi")).toMatchObject({ code: 401 })
    const metrics = await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } })
    expect(await metrics.text()).toMatch(/^capstan_turns_total\{.*status="done"\} 1$/m)
    expect(await as("Bearer wrong").call("/metrics")).toMatchObject({ code: 401 })
    expect(await (await fetch(url)).text()).toContain("inspector.js")
    expect((await call("/host")).plugins.map(({ name }) => name)).toContain("fs")
    expect(await call("/nothing")).toMatchObject({ code: 404, kind: "not_found" })

    const ask = async (headers, method = "GET") => {
      const [response] = await once(request(`${url}/health`, { headers, method }).end(), "response")
      await text(response)
      return [response.statusCode, response.headers["access-control-allow-origin"]]
    }
    for (const headers of [{}, { host: "agent.test:443" }, { host: "localhost" }, { origin: url }])
      expect(await ask(headers, "HEAD")).toEqual([200, undefined])
    for (const headers of [{ host: "other.test" }, { origin: "https://other.test" }, { origin: "null" }])
      expect(await ask(headers)).toEqual([403, undefined])
    expect(await ask({ origin: "https://app.test" })).toEqual([200, "https://app.test"])
    expect(await ask({ origin: "https://app.test" }, "OPTIONS")).toEqual([204, "https://app.test"])

    const second = await user.capstan(["gateway", "--model", "demo:echo", "--port", new URL(url).port])
    expectOneLine(second, 2, /is in use/)
    child.kill("SIGINT")
    expect(await ended).toMatchObject({ status: 130, stdout: "" })
  })

  it("leaves a turn at the deadline, takes it up at start, and drains it on SIGTERM", ({ onTestFinished }) => {
    const calls = [Promise.withResolvers(), Promise.withResolvers()]
    const script = calls.map(({ resolve }) => (response) => {
      streaming(response).write(sse(chunk({ content: "" })))
      resolve(response)
    })
    return withServer(script, async ({ baseUrl }) => {
      const user = sandbox({ "home/config.toml": `[gateway]\ndrain = "10 millis"` })
      const start = () =>
        listen(user, ["--model", "openai:m", "--base-url", baseUrl], onTestFinished, { CAPSTAN_TOKEN: "sesame" })
      const first = await start()
      const waiting = first.say("hi")
      await calls[0].promise
      first.child.kill("SIGTERM")
      expect(await waiting).toMatchObject({ code: 202 })
      expect(await first.ended).toMatchObject({ status: 1, stderr: expect.stringContaining("did not finish") })
      expect((await first.ended).stderr).not.toContain("sesame")

      writeFiles(user.home, { "config.toml": "" })
      const second = await start()
      const [response, stream] = [await calls[1].promise, await second.events()]
      second.child.kill("SIGTERM")
      await second.says(/(Stopping)/)
      expect([await second.say("more"), await second.call("/health")]).toMatchObject([{ code: 503 }, { code: 503 }])
      response.end(openai.says("Done."))
      expect((await stream.until("the end")).slice(-2)).toMatchObject([{ text: "Done." }, { kind: "handled" }])
      expect(await second.ended).toMatchObject({ status: 0 })
    })
  })

  it("answers each message once through a kill, by the load script's count", async ({ signal }) => {
    const script = [join(checkout, "scripts/gateway/load.ts"), "--sessions", "20", "--messages", "4"]
    const { stdout } = await succeed([process.execPath, ...FROM_SOURCE, ...script], { signal })
    expect(JSON.parse(stdout)).toMatchObject({ accepted: 80, answeredOnce: 80, modelCallsAtOnce: 20 })
    expect(JSON.parse(stdout).modelCalls).toBeGreaterThanOrEqual(90)
  })
})

it("the load script's audit finds an answer that is missing or repeated", () => {
  const said = (role, text) => ({ kind: "message", message: { role, content: [{ type: "text", text }] } })
  const [question, answer] = [said("user", "a"), said("assistant", "re: a")]
  const first = (...drafts) =>
    audit(
      drafts.map((draft, position) => ({ ...draft, position, at: 0 })),
      ["a"]
    )[0]
  expect(first(question)).toBe('The tape has "nothing" in place of "assistant re: a".')
  expect(first(question, answer, answer)).toBe('The tape has "assistant re: a" in place of "done message:a".')
})
