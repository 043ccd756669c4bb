import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin } from "effect-capstan"
import { spill } from "effect-capstan/builtin"
import { Tapes } from "effect-capstan/tape"
import { call, Echo, results, world } from "../harness.ts"

const Fail = Tool.make("fail", { parameters: Echo.parametersSchema, failure: Schema.String })
const Shot = Tool.make("shot", { parameters: Echo.parametersSchema })
const tools = Plugin.make("tools")
  .tool(Echo, ({ text }) => text)
  .tool(Fail, ({ text }) => Effect.fail(text))
  .tool(Shot, ({ text }, { modelOutput }) =>
    modelOutput([
      { type: "text", text },
      { type: "file", mediaType: "image/png", data: "AAAA" }
    ])
  )

/** A model that makes the call that its message spells out. */
const desk = (plugins = [], config = { threshold: 100, preview: 11 }) => {
  const script = ({ messages }) =>
    messages.at(-1).role === "tool" ? "ok" : call(...JSON.parse(messages.at(-1).content))
  const { agent, provide, requests } = world({
    script,
    plugins: [spill, tools, ...plugins],
    runtime: { config: { spill: config } }
  })
  const use = (name, args, session = "s") =>
    Effect.map(agent.run(JSON.stringify([name, args]), { session }), () => results(requests.at(-1)).at(-1))
  const pages = Effect.fnUntraced(function* ({ content }, session = "s") {
    const [, page, next] =
      /^(.*)\n\n\[\d+ more of \d+ characters\. Read on with spill_read (.*)\]$/s.exec(content) ?? []
    return next ? [page, ...(yield* pages(yield* use("spill.read", JSON.parse(next), session), session))] : [content]
  })
  return { use, pages, run: (body) => provide(Effect.gen(body)) }
}

it.effect("a large result or error leaves a preview, and its pages give every character once", () => {
  const { use, pages, run } = desk()
  const text = "a😀e\u0301👨‍👩‍👧\n".repeat(40)
  return run(function* () {
    for (const [name, status] of Object.entries({ echo: "ok", fail: "error" })) {
      const result = yield* use(name, { text })
      const all = yield* pages(result)
      expect([result.status, all[0], all.join("")]).toEqual([status, "a😀e\u0301", text])
      for (const page of all) expect([page.length <= 100, /^(a|😀|e|👨|\n)/u.test(page)]).toEqual([true, true])
    }
    expect((yield* use("echo", { text: "x".repeat(100) })).content).toBe("x".repeat(100))
    expect((yield* use("shot", { text })).content).toMatchObject([
      { text: expect.stringMatching(/Read on/) },
      { data: "AAAA" }
    ])
  })
})

it.effect("it keeps only what the other transforms leave", () => {
  const redact = (result) => ({ ...result, content: result.content.replaceAll("secret", "-") })
  const { use, run } = desk([Plugin.make("zz").toolResultTransform("redact", redact, { priority: 1e9 })])
  return run(function* () {
    expect((yield* use("echo", { text: "secret".repeat(200) })).content).toMatch(/^-{11}\n\n\[189 more of 200/)
  })
})

it.effect("a handle survives a fork and a merge, and opens nothing in another session", () => {
  const { use, pages, run } = desk()
  const [shared, parents, forks] = ["a", "b", "c"].map((letter) => letter.repeat(150))
  return run(function* () {
    const first = yield* use("echo", { text: shared })
    yield* Tapes.fork({ namespace: "default", session: "s" }, { as: "f" })
    const second = yield* use("echo", { text: parents })
    const third = yield* use("echo", { text: forks }, "f")
    expect((yield* pages(first, "f")).join("")).toBe(shared)
    expect((yield* pages(second, "f")).at(-1)).toMatch(/no result with that handle/)
    yield* Tapes.merge({ namespace: "default", session: "f" })
    expect([(yield* pages(second)).join(""), (yield* pages(third)).join("")]).toEqual([parents, forks])
  })
})

it.effect("an offset inside a character gives all of it, and one past the end is an error", () => {
  const { use, run } = desk()
  return run(function* () {
    const [, handle] = /"handle":"(.*?)"/.exec((yield* use("echo", { text: "😀".repeat(60) })).content)
    expect((yield* use("spill.read", { handle, offset: 119 })).content).toBe("😀")
    expect(yield* use("spill.read", { handle, offset: 120 })).toMatchObject({ status: "error" })
  })
})

it.effect("a preview as large as the threshold is refused", () =>
  Effect.map(Effect.flip(desk([], { threshold: 100, preview: 100 }).run(function* () {})), ({ message }) =>
    expect(message).toMatch(/preview must be less than threshold/)
  )
)
