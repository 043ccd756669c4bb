/** The adapters against a real `llama-server`. Its model has random weights, so only the form of a reply is known. */
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect, Redacted, Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin } from "effect-capstan"
import { ModelCall } from "effect-capstan/stage"
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { callsOf, textOf } from "../../src/core/Message.ts"
import { results, tape, world } from "../harness.ts"
import { histories, image, textMessages } from "./histories.ts"
import { anthropic, ask, build, chat, environment, responses, result, serve, user } from "./loopback.ts"

const { CAPSTAN_TEST_LLAMA: prefix, CAPSTAN_TEST_MATERIAL: material } = process.env
const KEY = "llama-test-key-0123456789"

const parameters = {
  type: "object",
  properties: { unit: { enum: ["c", "f"] } },
  required: ["unit"],
  additionalProperties: false
}
const tools = [{ name: "weather.now", parameters }]

describe.skipIf(!prefix)("a real llama-server (needs CAPSTAN_TEST_LLAMA)", () => {
  let folder, server, baseUrl

  beforeAll(async () => {
    if (!material)
      throw new Error("CAPSTAN_TEST_LLAMA is set, so CAPSTAN_TEST_MATERIAL must name tiny-gguf.py's folder")
    folder = mkdtempSync(join(tmpdir(), "capstan-llama-"))
    const file = join(folder, "tiny.gguf")
    execFileSync(join(prefix, "bin/python"), [join(material, "tiny-gguf.py"), file], { stdio: "pipe" })
    baseUrl = (await Effect.runPromise(Effect.scoped(serve(() => {})))).baseUrl
    const flags = `--host 127.0.0.1 --port ${new URL(baseUrl).port} --api-key ${KEY} --seed 1 --jinja --alias tiny`
    const small = "-c 4096 -np 1 -t 1 --offline --no-ui --cache-ram 0"
    server = spawn(join(prefix, "bin/llama-server"), ["-m", file, ...`${flags} ${small}`.split(" ")], {
      env: {},
      stdio: ["ignore", "ignore", "pipe"]
    })
    await new Promise((resolve, reject) => {
      let log = ""
      server.stderr.on("data", (text) => /server is listening/.test((log += text)) && resolve())
      server.on("error", reject).on("exit", () => reject(new Error(`llama-server stopped:\n${log}`)))
    })
  }, 60_000)

  afterAll(async () => {
    if (server?.kill("SIGKILL")) await once(server, "exit")
    if (folder) rmSync(folder, { recursive: true })
  })

  for (const protocol of [chat, anthropic, responses]) {
    const connect = (key = KEY) => build(protocol.layer({ model: "tiny", baseUrl, apiKey: Redacted.make(key) }))

    describe(protocol.name, () => {
      it.live("streams text up to the output limit, call after call", () =>
        Effect.gen(function* () {
          const model = yield* connect()
          for (let n = 0; n < 20; n++) {
            const { error, reply, text } = yield* ask(model, { system: "Be brief.", maxTokens: 8 })
            expect(error).toBeUndefined()
            expect(text).not.toBe("")
            expect(textOf(reply.message.content)).toBe(text)
            expect(reply).toMatchObject({ finish: "length", usage: { outputTokens: 8 } })
            expect(reply.usage.inputTokens).toBeGreaterThan("Be brief.Hello".length)
          }
        })
      )

      it.live("gets a tool call, and has its result accepted", () =>
        Effect.gen(function* () {
          const model = yield* connect()
          const first = yield* ask(model, { tools, toolChoice: "required", maxTokens: 2000 })
          expect(first.error).toBeUndefined()
          const calls = callsOf(first.reply.message)
          expect(calls[0].name).toBe("weather_now")
          expect(JSON.parse(calls[0].arguments).unit).toMatch(/^[cf]$/)
          const messages = [user("Hello"), first.reply.message, ...calls.map(({ id }) => result(id, "20"))]
          const second = yield* ask(model, { tools, messages, maxTokens: 1 })
          expect(second.error).toBeUndefined()
          expect(second.reply.usage.inputTokens).toBeGreaterThan(first.reply.usage.inputTokens)
        })
      )

      it.live("runs a turn of three tool steps, with an image that it cannot see and no retry but for that", () => {
        const Weather = Tool.make("weather", { parameters: Schema.Struct({ unit: Schema.Literals(["c", "f"]) }) })
        // Random weights call a tool only when they must, and never stop by themselves.
        const steer = (request) =>
          results(request).length < 3
            ? { toolChoice: "required", maxTokens: 2000 }
            : { toolChoice: "none", maxTokens: 8 }
        const weather = Plugin.make("weather")
          .tool(Weather, () => {})
          .around(ModelCall, "steer", (request, next) => next({ ...request, ...steer(request) }))
        const model = protocol.layer({ model: "tiny", baseUrl, apiKey: Redacted.make(KEY) })
        const { agent, logs, provide } = world({ model, plugins: [weather] })
        return Effect.gen(function* () {
          const result = yield* agent.processInbound({ content: [image], session: "s" })
          expect(result).toMatchObject({ status: "done", truncated: true })
          const entries = yield* tape()
          expect(entries.filter(({ message }) => message?.status === "ok").length).toBeGreaterThanOrEqual(3)
          expect(entries.flatMap(({ retries = [] }) => retries)).toHaveLength(1)
          expect(logs).toEqual([expect.stringContaining("takes no images")])
        }).pipe(provide, environment())
      })

      it.live("has awkward histories accepted", () =>
        Effect.gen(function* () {
          const model = yield* connect()
          for (const messages of histories(textMessages, 15)) {
            expect((yield* ask(model, { tools, messages, maxTokens: 1 })).error).toBeUndefined()
          }
        })
      )

      it.live("classifies an overflow and a wrong key", () =>
        Effect.gen(function* () {
          const long = yield* ask(yield* connect(), { messages: [user("x".repeat(5000))], maxTokens: 1 })
          expect(long.error.reason).toBe("context-overflow")
          expect((yield* ask(yield* connect("wrong"), { maxTokens: 1 })).error.reason).toBe("authentication")
        })
      )
    })
  }
})
