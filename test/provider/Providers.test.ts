import { expect, it } from "@effect/vitest"
import { Effect, Logger, Option, Redacted, Stream } from "effect"
import { Demo, Fallback, Providers } from "../../src/provider/index.ts"
import { all } from "../../src/provider/named.ts"
import { callWithRetries } from "../../src/stage/retry.ts"
import { always, anthropic, ask, build, chat, environment, request, responses, serve } from "./loopback.ts"

const either = (response, { url }) => {
  const { end, start } = { messages: anthropic, responses }[url.split("/").at(-1)] ?? chat
  response.end(start + end)
}

for (const { keyVariables, name } of all) {
  it.live(`${name} takes its key from the option, then CAPSTAN_API_KEY, then its own variable`, () =>
    Effect.gen(function* () {
      const { baseUrl, requests } = yield* serve(either)
      const usual = Object.fromEntries(keyVariables.map((variable) => [variable, "usual\r\n"]))
      for (const [apiKey, variables] of [
        [Redacted.make("option"), { ...usual, CAPSTAN_API_KEY: "capstan" }],
        [undefined, { ...usual, CAPSTAN_API_KEY: "capstan" }],
        [undefined, { ...usual, CAPSTAN_API_KEY: "" }],
        [undefined, {}]
      ]) {
        const model = yield* build(Providers.layer(`${name}:a/b:7b`, { baseUrl: `${baseUrl}/`, apiKey }), variables)
        expect((yield* ask(model)).reply.message.model).toBe(`${name}:a/b:7b`)
      }
      const keys = requests.map(({ headers }) => headers["x-api-key"] ?? headers.authorization?.slice(7))
      expect(keys).toEqual(["option", "capstan", name === "ollama" ? undefined : "usual", undefined])
      expect(requests[0].body.model).toBe("a/b:7b")
    })
  )
}

for (const [spec, options, message] of [
  ["openai:m", {}, "No API key for openai. Set CAPSTAN_API_KEY or OPENAI_API_KEY."],
  ["Anthropic:m", {}, "No API key for anthropic. Set CAPSTAN_API_KEY or ANTHROPIC_API_KEY."],
  ["gpt-5", {}, 'Unknown provider "gpt-5". Write a model as PROVIDER:ID, with one of: openai, anthropic,'],
  ["groq", {}, "No model is named for groq."],
  ["openai:m", { baseUrl: "localhost:8080" }, "is not an http(s) URL"],
  ["openai:m", { apiKey: Redacted.make("sk-a\nb") }, "holds a line break"],
  ["ollama:m", { idleTimeout: 0 }, "idleTimeout must be a positive duration"]
]) {
  it.effect(`${spec} does not build: ${message}`, () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(build(Providers.layer(spec, options)))
      expect(error).toMatchObject({ kind: "config", message: expect.stringContaining(message) })
    })
  )
}

it.effect("detect finds the first provider whose variable holds a key", () =>
  Effect.gen(function* () {
    const found = yield* Providers.detect.pipe(environment({ OPENAI_API_KEY: " ", GOOGLE_API_KEY: "k" }))
    expect(found).toEqual(Option.some({ model: "gemini:gemini-flash-latest", variable: "GOOGLE_API_KEY" }))
    expect(yield* Providers.detect.pipe(environment({ CAPSTAN_API_KEY: "k" }))).toEqual(Option.none())
  })
)

it.effect("the demo model says that it is scripted, and plays a script once", () =>
  Effect.gen(function* () {
    expect((yield* ask(yield* build(Providers.layer("demo")))).text).toMatch(/scripted.*"Hello"/)
    const model = yield* build(Demo.layer({ script: [{ calls: [{ name: "fs.read", arguments: { path: "a" } }] }] }))
    expect((yield* ask(model)).reply.message.content).toMatchObject([{ name: "fs_read", arguments: '{"path":"a"}' }])
    expect((yield* ask(model)).error.message).toContain("no reply for call 2")
  })
)

it.effect("a demo script that is a list warns of each call to a tool that is not offered", () =>
  Effect.gen(function* () {
    const logs = []
    const calls = ["fs.read", "fs_read", "fs.raed", "refund"].map((name) => ({ name }))
    for (const script of [[{ calls }], () => ({ calls })]) {
      const model = yield* build(Demo.layer({ script }))
      yield* Stream.runDrain(model.stream({ ...request, tools: [{ name: "fs.read", parameters: {} }] })).pipe(
        Effect.provide(Logger.layer([Logger.make(({ message }) => void logs.push(...message))]))
      )
    }
    expect(logs).toEqual([
      expect.stringMatching(/calls "fs.raed".* Did you mean "fs.read"/),
      expect.stringMatching(/calls "refund".* in the agent's plugins/)
    ])
  })
)

it.live("a fallback of another protocol answers when the first model's attempts are spent", () =>
  Effect.gen(function* () {
    const [first, second] = [yield* serve(always(chat.start)), yield* serve(either)]
    const model = yield* build(
      Fallback.layer(
        Providers.layer("openai:a", { baseUrl: first.baseUrl }),
        Fallback.layer(Providers.layer("anthropic:b", { baseUrl: second.baseUrl }), Demo.layer())
      )
    )
    expect([model, ...model.fallbacks].map(({ id }) => id)).toEqual(["openai:a", "anthropic:b", "demo:scripted"])
    const events = yield* Stream.runCollect(callWithRetries(model, request(), { attempts: 2, backoff: 0, maxWait: 0 }))
    expect(events.map(({ kind }) => kind)).toEqual(["text", "error", "text", "error", "text", "reply"])
    expect(events.at(-1).message).toMatchObject({ model: "anthropic:b", content: [{ text: "Hi" }] })
  })
)
