import { Effect } from "effect"
import { describe, expect, it, vi } from "vitest"
import { botApi, TOKEN } from "../builtin/telegram/botApi.ts"
import { expectOneLine, openai, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"
import { atRest, openChat, program } from "./chat/tmux.ts"
import { plugin } from "./pluginFiles.ts"

const script = [
  openai.calls("schedule_add", { name: "tea", text: "Say that it is ready.", inMinutes: 0.001 }),
  openai.says("Set."),
  openai.says("The tea is ready.")
]
const on = (server) => [...runOn(server).slice(1), "--session", "s"]
const toldOfTimer = ({ requests }) => requests[1].body.messages.at(-1).content

describe.concurrent("a reminder, with no config and no approval", { timeout: 90_000 }, () => {
  it.skipIf(!program)("appears at the chat's prompt, and is no message of the user's in a recap", (test) =>
    withServer(script, async (server) => {
      const chat = await openChat(test, sandbox(), on(server))
      await chat.type("Remind me\rhalf a li")
      await chat.sees(/Set\.\n[^]*The tea is ready\.\n[^]*› half a li\n/)
      await chat.press("C-u")
      await chat.sees(atRest("The tea is ready."))
      const shown = await chat.say("/sessions s", /── s ──[^]*The timer "tea" fired\.\n\nThe tea is ready\./)
      expect(shown).not.toMatch(/time zone|not from the user/)
    })
  )

  it("appears in a chat that is read line by line", () =>
    withServer(script, async (server) => {
      const { child, ended, sees } = sandbox().start(["chat", ...on(server)], { input: null })
      child.stdin.write("Remind me\n")
      await sees(/ready/)
      child.stdin.end()
      expect(await ended).toMatchObject({ status: 0, stdout: "Set.\nThe tea is ready.\n" })
      expect(toldOfTimer(server)).toContain("Tell the user: it fires only while this chat is open")
    }))

  it("that capstan run sets is warned of, and fires when a chat opens the session", () =>
    withServer(script, async (server) => {
      const { capstan, start } = sandbox()
      const { stderr, stdout } = await capstan(["run", ...on(server), "Remind me"])
      expect([stdout, stderr]).toEqual([
        "Set.\n",
        expect.stringMatching(/1 timer \("tea"\).*capstan chat --session s\n/)
      ])
      const { child, ended, sees } = start(["chat", ...on(server)], { input: null })
      await sees(/ready/)
      child.stdin.end()
      expect(await ended).toEqual({ status: 0, stdout: "The tea is ready.\n", stderr: "" })

      expect(JSON.stringify(server.requests[2].body.messages)).toContain("time zone")
      const [shown, found] = await Promise.all([capstan(["tape", "show", "s"]), capstan(["tape", "search", "zone"])])
      expect([shown.stdout.includes("Remind me"), shown.stdout.includes("zone"), found.stdout]).toEqual([
        true,
        false,
        ""
      ])
    }))

  it("comes to the Telegram chat that asked", ({ onTestFinished }) =>
    Effect.runPromise(
      Effect.scoped(
        Effect.flatMap(botApi(), (api) =>
          Effect.promise(() =>
            withServer(script, async (server) => {
              const config = `gateway.channels = ["telegram"]
              plugins.telegram = { token = "${TOKEN}", users = [1], apiRoot = "${api.root}" }`
              const { child } = sandbox({ "home/config.toml": config }).start(["gateway", ...runOn(server).slice(1)])
              onTestFinished(() => void child.kill("SIGKILL"))
              api.say(1, "Remind me")
              await vi.waitFor(() => expect(api.texts(1)).toEqual(["Set.", "The tea is ready."]), 40_000)
              expect(toldOfTimer(server)).not.toContain("Tell the user")
            })
          )
        )
      )
    ))
})

it("the gateway, the doctor and the command refuse a schedule whose reply could reach nobody", async () => {
  const config = 'gateway.schedules.n = { cron = "0 8 * * *", message = "Hi", channel = "telegarm", chat = 1 }'
  const { capstan } = sandbox({ "home/config.toml": config })
  const result = await capstan(["gateway", "--model", "demo:x", "--port", "0"])
  expectOneLine(result, 2, /"telegarm", which the gateway does not run. The channels are: http/)
  expect((await capstan(["doctor", "--model", "demo:x"])).stdout).toMatch(/schedule "n" names the channel "telegarm"/)
  const add = (...args) => capstan(["schedule", "add", "m", "Hi", "--cron", "@daily", ...args])
  expectOneLine(await add("--channel", "nosuch"), 2, /"nosuch", which.*The channels are: http, telegram/)
  expectOneLine(await add("--chat", "1"), 2, /has a chat and no channel/)
  expect((await capstan(["schedule", "list", "--json"])).stdout).toBe("")
  expect((await add("--channel", "telegram", "--chat", "1")).status).toBe(0)
})

it("a user's own plugin named schedule gets only its own config, and only they activate it", () =>
  withServer([openai.says("Hi")], async (server) => {
    const files = { "home/plugins/own.mjs": plugin("schedule", '.buildPrompt("say", () => "theirs")') }
    const run = (more) => sandbox({ ...files, ...more }).capstan([...runOn(server), "--store", "memory", "mine"])
    expect(await run({ "home/config.toml": 'activate = ["schedule"]' })).toEqual({
      status: 0,
      stdout: "Hi\n",
      stderr: ""
    })
    expect((await run({})).status).toBe(0)
    expect(server.requests.map(({ body }) => body.messages.at(-1).content)).toEqual(["theirs", "mine"])
    expect(JSON.stringify(server.requests.map(({ body }) => body))).not.toMatch(/schedule_add|time zone/)
  }))
