import { Effect } from "effect"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, vi } from "vitest"
import { botApi, TOKEN } from "../builtin/telegram/botApi.ts"
import { openai, sandbox, withServer } from "./capstan.ts"

const soon = (assertion) => vi.waitFor(assertion, { timeout: 40_000 })

const withApi = (use) =>
  Effect.runPromise(Effect.scoped(Effect.flatMap(botApi(), (api) => Effect.promise(() => use(api)))))

const script = [openai.calls("fs_write", { path: "a.txt", content: "Hi" }), openai.says("Written.")]

it(
  "the gateway runs the bot in config.toml, and an approval outlives a kill",
  { timeout: 90_000 },
  ({ onTestFinished }) =>
    withApi((api) =>
      withServer(script, async ({ baseUrl }) => {
        const config = `
        model = "openai:m"
        base-url = "${baseUrl}"
        gateway.channels = ["telegram"]
        plugins.telegram = { token = "${TOKEN}", users = [1], apiRoot = "${api.root}" }`
        const { home, start, workspace } = sandbox({ "home/config.toml": config })
        const gateway = () => {
          const started = start(["gateway"])
          onTestFinished(() => void started.child.kill("SIGKILL"))
          return started
        }

        const first = gateway()
        api.say(666, "Write it")
        const update = api.say(1, "Write it")
        await soon(() => expect(api.texts(1)).toEqual([expect.stringContaining('"path":"a.txt"')]))
        first.child.kill("SIGKILL")
        const { stderr: before } = await first.ended
        expect([before, readdirSync(workspace)]).toEqual([expect.stringContaining("user 666 was refused"), []])

        const second = gateway()
        api.push(update)
        api.press(1, api.messages[0], "Approve")
        await soon(() => expect(api.texts(1).at(-1)).toBe("Written."))
        second.child.kill("SIGTERM")
        const { status, stderr, stdout } = await second.ended
        expect([status, readFileSync(join(workspace, "a.txt"), "utf8")]).toEqual([0, "Hi"])
        expect([api.texts(1).filter((text) => text === "Written.").length, api.texts(666)]).toEqual([1, []])

        const stored = readdirSync(home)
          .filter((name) => name.startsWith("tapes.db"))
          .map((name) => readFileSync(join(home, name), "latin1"))
        expect(stored.join()).toContain("Write it")
        expect([before, stderr, stdout, ...stored].join()).not.toContain(TOKEN.split(":")[1])
      })
    )
)
