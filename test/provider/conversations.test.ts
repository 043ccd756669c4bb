/** Whole turns against a server that keeps the vendors' rules. */
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Redacted, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Plugin } from "effect-capstan"
import { todo } from "effect-capstan/builtin"
import { Providers } from "effect-capstan/provider"
import { Echo, reply, restarts, tape, world } from "../harness.ts"
import { image } from "./histories.ts"
import { environment } from "./loopback.ts"
import { MODELS, strictVendor } from "./vendor.ts"

const echo = Plugin.make("echo").tool(Echo, ({ text }) => text)
const echoes = (text = "x") => ({ calls: [{ name: "echo", text }] })
const plans = (status) => ({ calls: [{ name: "todo_write", items: [{ text: "Work", status }] }] })
const done = { text: "Done." }

const modelAt = ({ baseUrl }, spec, options?) => Providers.layer(spec, { baseUrl, ...options })

const conversation = Effect.fnUntraced(function* (spec, script, { provider, ...options } = {}) {
  const vendor = yield* strictVendor(Array.isArray(script) ? (step) => script[step] : script)
  const model = modelAt(vendor, spec, provider)
  const { agent, layer, logs } = world({ plugins: [echo], model, retry: { backoff: 0 }, ...options })
  const inside = Effect.provide(yield* Layer.build(layer).pipe(environment()))
  const run = (content = "hi") => inside(agent.processInbound({ content, session: "s" }))
  return { vendor, logs, run, entries: inside(tape()) }
})

describe.each(MODELS)("%s", (spec) => {
  it.live("keeps its reasoning and its cache while a to-do list comes, changes and goes", () =>
    Effect.gen(function* () {
      const script = [echoes(), plans("pending"), echoes(), plans("in_progress"), done, plans("done"), echoes(), done]
      const { run, vendor } = yield* conversation(spec, script, { plugins: [echo, todo] })
      yield* run()
      expect((yield* run("Go on")).output).toBe("Done.")
      expect(vendor).toMatchObject({ refusals: [], cacheMisses: [], steps: 8 })
      expect(vendor.requests[2].raw).toContain("[pending] Work")
      for (let step = 1; step < 8; step++) expect(vendor.requests[7].raw).toContain(`Thought ${step}.`)
    })
  )

  it.live("goes on after a compaction", () =>
    Effect.gen(function* () {
      const script = (step) => (step < 12 ? echoes(`${step} ${"word".repeat(300)}`) : done)
      const { run, vendor } = yield* conversation(spec, script, { limits: { contextTokens: 4000 } })
      expect((yield* run()).output).toBe("Done.")
      expect(vendor.refusals).toEqual([])
      expect(vendor.summaries).toBeGreaterThan(0)
      expect(vendor.cacheMisses).toHaveLength(vendor.summaries)
    })
  )

  it.live("goes on after a restart with another prompt and other tools, and keeps the reasoning that follows", () =>
    Effect.gen(function* () {
      const vendor = yield* strictVendor((step) => (step % 2 ? done : echoes()))
      const { open } = restarts()
      for (const more of [{}, { system: "A new skill.", plugins: [echo, todo] }]) {
        const { run, provide } = open({ plugins: [echo], model: modelAt(vendor, spec), ...more })
        expect(yield* run().pipe(provide, environment())).toBe("Done.")
      }
      expect(vendor.refusals).toEqual([])
      expect(vendor.requests[3].raw).toContain("Thought 3.")
    })
  )

  it.live("continues a reply that the server's own limit cut off", () =>
    Effect.gen(function* () {
      const script = [{ text: "One, t", isCut: true }, { text: "wo, ", isCut: true }, { text: "three." }]
      const { run, vendor } = yield* conversation(spec, script)
      const result = yield* run()
      expect([result.output, result.truncated]).toEqual(["One, two, three.", undefined])
      expect(vendor).toMatchObject({ refusals: [], cacheMisses: [] })
    })
  )

  it.live("fails when the reply never ends", () =>
    Effect.gen(function* () {
      const { run, vendor } = yield* conversation(spec, () => ({ text: "and ", isCut: true }))
      expect(yield* Effect.flip(run())).toMatchObject({ _tag: "LimitError", reason: "output" })
      expect(vendor.steps).toBe(4)
    })
  )

  it.live("keeps text that the caller's limit cut off, and says so in the result and on the tape", () =>
    Effect.gen(function* () {
      const provider = { maxTokens: 2000 }
      const { entries, run } = yield* conversation(spec, [{ text: "One, t", isCut: true }], { provider })
      expect(yield* run()).toMatchObject({ status: "done", output: "One, t", truncated: true })
      expect((yield* entries).at(-1)).toMatchObject({ kind: "turn_ended", truncated: true })
    })
  )

  it.live("retries a reply of only thinking, counts what it cost, and then fails with the reason", () =>
    Effect.gen(function* () {
      const { entries, run, vendor } = yield* conversation(spec, (step) => (step === 1 ? done : { text: "" }))
      expect(yield* run()).toMatchObject({ output: "Done.", usage: { outputTokens: 20 } })
      expect((yield* Effect.flip(run())).message).toContain("only thinking")
      expect(vendor.steps).toBe(6)
      const calls = (yield* entries).filter(({ kind }) => kind === "model_call")
      expect(calls.map(({ retries }) => retries.length)).toEqual([1, 3])
    })
  )

  it.live.each([
    [400, "This model does not support image input"],
    [500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"],
    [400, "image exceeds 5 MB maximum: 7340032 bytes > 5242880 bytes"],
    [413, "Request Entity Too Large"]
  ])("names in words an image that is refused with %j, in the same turn and in later ones", ([status, message]) =>
    Effect.gen(function* () {
      const script = (_step, { raw }) => (raw.includes(image.data) ? { status, message } : done)
      const { entries, logs, run, vendor } = yield* conversation(spec, script)
      expect((yield* run([image])).output).toBe("Done.")
      yield* run("And now?")
      expect(vendor.requests).toHaveLength(3)
      expect(vendor.requests[2].raw).toMatch(/image\/png.*would not accept it/)
      expect(logs).toEqual([expect.stringContaining(message)])
      expect((yield* entries).find(({ kind }) => kind === "model_call").retries).toHaveLength(1)
    })
  )

  it.live.each(["Invalid schema for function 'todo_write': 'items' is not allowed", "Invalid JSON schema"])(
    "sets aside the one tool that %j is about, with a warning",
    (message) =>
      Effect.gen(function* () {
        const script = (step, { raw }) =>
          raw.includes("todo_write") ? { status: 400, message } : [echoes(), done][step]
        const { logs, run, vendor } = yield* conversation(spec, script, { plugins: [echo, todo] })
        expect((yield* run()).output).toBe("Done.")
        expect(vendor.requests).toHaveLength(3)
        expect(logs).toEqual([expect.stringMatching(/refuses the schema of the tool ..todo.write/)])
      })
  )

  it.live.each(["Unsupported MIME type: image/gif", "cannot identify image file", "unsupported image format"])(
    "still sends other images after %j",
    (message) =>
      Effect.gen(function* () {
        const bad = { ...image, data: btoa("bad") + image.data }
        const script = (_step, { raw }) => (raw.includes(bad.data) ? { status: 400, message } : done)
        const { run, vendor } = yield* conversation(spec, script)
        yield* run([bad])
        yield* run([image])
        expect(vendor.requests.at(-1).raw).toContain(image.data)
      })
  )

  it.live.each(["database schema is locked", "image preprocessing worker crashed"])(
    "gives nothing up for the passing server error %j",
    (message) =>
      Effect.gen(function* () {
        const failures = [{ status: 500, message }]
        const { run, vendor } = yield* conversation(spec, () => failures.pop() ?? done)
        yield* run([image])
        expect(vendor.requests.map(({ raw }) => raw)).toEqual(Array(2).fill(vendor.requests[0].raw))
      })
  )

  it.live("sets aside only the bad tools, though complaints repeat or hold a request's id", () =>
    Effect.gen(function* () {
      const names = ["innocent_and_large", "bad_one", "bad_two"]
      const parameters = (name) => Schema.Struct({ [name]: Schema.String })
      const plugin = names.reduce(
        (all, name) => all.tool(Tool.make(name, { parameters: parameters(name) }), () => ""),
        Plugin.make("p")
      )
      const byIndex = (_step, { body }) => {
        const at = body.tools.findIndex((tool) => JSON.stringify(tool).includes("bad_"))
        return at < 0 ? done : { status: 400, message: `tools.${at}.custom.input_schema is invalid` }
      }
      let id = 0
      const unnamed = (_step, { raw }) =>
        raw.includes("bad_two") ? { status: 400, message: `Invalid JSON schema (request id: r${id++})` } : done
      for (const [script, left] of [
        [byIndex, 1],
        [unnamed, 2]
      ]) {
        const { run, vendor } = yield* conversation(spec, script, { plugins: [plugin] })
        yield* run()
        expect(vendor.requests.at(-1).body.tools).toHaveLength(left)
        expect(vendor.requests.at(-1).raw).toContain("innocent")
      }
    })
  )

  it.live("records every request that it sent, even when none was accepted", () =>
    Effect.gen(function* () {
      const script = () => ({ status: 400, message: "Invalid JSON schema" })
      const { entries, run, vendor } = yield* conversation(spec, script, { plugins: [echo, todo] })
      yield* Effect.flip(run())
      expect(vendor.requests).toHaveLength(3)
      expect((yield* entries).find(({ kind }) => kind === "model_call").retries).toHaveLength(2)
    })
  )

  it.live("does not hold a summary to the caller's output limit", () =>
    Effect.gen(function* () {
      const script = (step) => (step < 12 ? echoes(`${step} ${"word".repeat(300)}`) : done)
      const options = { limits: { contextTokens: 4000 }, provider: { maxTokens: 1234 } }
      const { run, vendor } = yield* conversation(spec, script, options)
      yield* run()
      expect(vendor.requests.filter(({ raw }) => !/tokens":1234/.test(raw))).toHaveLength(vendor.summaries)
      expect(vendor.summaries).toBeGreaterThan(0)
    })
  )

  it.live("runs no call that holds the key, and changes none that holds another header's value", () =>
    Effect.gen(function* () {
      const [key, project] = ["sk-0123456789abcdefghij", "acme-billing-service"]
      const provider = { apiKey: Redacted.make(key), headers: { "x-project": Redacted.make(project) } }
      const { entries, run } = yield* conversation(spec, [echoes(project), echoes(key)], { provider })
      expect((yield* Effect.flip(run())).message).toContain('the API key in its call to "echo"')
      const recorded = yield* entries
      expect(recorded.flatMap((entry) => (entry.kind === "tool_started" ? entry.arguments.text : []))).toEqual([
        project
      ])
      expect(JSON.stringify(recorded)).not.toContain(key)
    })
  )

  it.live("compacts when a 429 says that the request is too large", () =>
    Effect.gen(function* () {
      const message = "Request too large for the model on tokens per min (TPM): Limit 2000, Requested 2500."
      const script = (step, { raw }) =>
        raw.length > 10_000 ? { status: 429, message } : step < 5 ? echoes(`${step} ${"word".repeat(300)}`) : done
      const { run, vendor } = yield* conversation(spec, script)
      expect((yield* run()).output).toBe("Done.")
      expect(vendor.summaries).toBeGreaterThan(0)
    })
  )

  it.live.each([
    Schema.Struct({ n: Schema.Int.check(Schema.isGreaterThanOrEqualTo(1)) }),
    Schema.Struct({ n: Schema.Finite, note: Schema.optionalKey(Schema.String) })
  ])("asks for an output Schema natively, in a form that the vendor takes", (output) =>
    Effect.gen(function* () {
      const { run, vendor } = yield* conversation(spec, [{ text: '{"n":3}' }], { output })
      expect((yield* run()).output).toBe('{"n":3}')
      const { response_format, text, output_config } = vendor.requests[0].body
      const { schema } = response_format?.json_schema ?? (text ?? output_config).format
      expect(schema.required).toEqual(["n"])
      expect(vendor.refusals).toEqual([])
    })
  )
})

it.live("a model that calls tools only on Responses moves there, once, and sends back its reasoning and phase", () =>
  Effect.gen(function* () {
    const { run, vendor } = yield* conversation("openai:gpt-5.6-sol", [echoes(), done])
    expect((yield* run()).output).toBe("Done.")
    expect(vendor.requests.map(({ url }) => url)).toEqual(["/v1/chat/completions", "/v1/responses", "/v1/responses"])
    expect(vendor.requests[2].body.input.slice(1, 3)).toMatchObject([
      { type: "reasoning", encrypted_content: "sealed:Thought 2." },
      { phase: "commentary" }
    ])
  })
)

it.live("reasoning that the server cannot verify is left out from then on", () =>
  Effect.gen(function* () {
    const refusal = { status: 400, message: "Invalid `signature` in `thinking` block" }
    const script = (step, { raw }) => (raw.includes("Thought 1.") ? refusal : step < 3 ? echoes() : done)
    const { run, vendor } = yield* conversation("anthropic:claude-sonnet-5-5", script)
    expect((yield* run()).output).toBe("Done.")
    expect(vendor.refusals).toEqual([])
    expect(vendor.requests).toHaveLength(5)
    expect(vendor.requests[4].raw).toContain("Thought 3.")
  })
)

it.live("Groq's tool_use_failed is retried", () =>
  Effect.gen(function* () {
    const replies = [{ status: 400, code: "tool_use_failed", message: "Failed to call a function." }, done]
    const { run } = yield* conversation("groq:m", () => replies.shift())
    expect((yield* run()).output).toBe("Done.")
  })
)

it.live("Claude through OpenRouter has cache marks on the system prompt and on the last message", () =>
  Effect.gen(function* () {
    const options = { system: "Be brief." }
    const { run, vendor } = yield* conversation("openrouter:anthropic/claude-haiku-5.5", [echoes(), done], options)
    yield* run()
    const marked = vendor.requests[1].body.messages.filter(({ content }) => content?.at(-1)?.cache_control)
    expect(marked.map(({ role }) => role)).toEqual(["system", "tool"])
    expect(vendor.cacheMisses).toEqual([])
  })
)

it.live("a model's own window and list price apply, and the user's values win", () =>
  Effect.gen(function* () {
    const spec = "anthropic:claude-sonnet-4-5"
    const long = "word ".repeat(110_000)
    const listed = yield* conversation(spec, () => done)
    yield* listed.run(long)
    expect(listed.vendor.requests[0].raw).toContain(long)
    const call = (entries) => entries.find(({ kind }) => kind === "model_call")
    const { cost, usage } = call(yield* listed.entries)
    expect(cost).toBeCloseTo((usage.inputTokens * 3 + usage.outputTokens * 15) / 1e6, 9)

    const runtime = { prices: { [spec]: { input: 0, output: 1e6 } } }
    const own = yield* conversation(spec, () => done, { runtime, limits: { contextTokens: 4000 } })
    yield* own.run()
    expect(call(yield* own.entries).cost).toBe(10)
    expect((yield* Effect.flip(own.run(long))).message).toContain("4000")
  })
)

it.effect("a reply that stops for an unknown reason is warned of", () => {
  const { logs, provide, run } = world({
    script: [Stream.make(reply([{ type: "text", text: "half a sen" }], "other"))]
  })
  return provide(Effect.map(run(), () => expect(logs).toEqual([expect.stringContaining("may be unfinished")])))
})

it.effect.each([
  ["an empty summary leaves a session that still fits usable", reply([]), 0],
  ["a summary that was cut off is warned of", reply([{ type: "text", text: "The us" }], "length"), 1]
])("%s", ([_name, summary, warnings]) => {
  const script = ({ purpose }) =>
    purpose === "summary"
      ? Stream.make(summary)
      : Stream.make({ ...reply([{ type: "text", text: "ok" }]), usage: { inputTokens: null, outputTokens: null } })
  const { logs, provide, requests, run } = world({ script, limits: { contextTokens: 4000 }, retry: { backoff: 0 } })
  return Effect.gen(function* () {
    for (let turn = 0; turn < 7; turn++) expect(yield* run("word".repeat(500))).toBe("ok")
    expect(requests.some(({ purpose }) => purpose === "summary")).toBe(true)
    expect(logs.filter((line) => line.includes("cut off the summary"))).toHaveLength(warnings)
  }).pipe(provide)
})
