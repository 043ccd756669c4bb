/** The suite for a model adapter. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { fail, ok } from "node:assert"
import { describe, ProviderError } from "../../core/Errors.ts"
import { callsOf, textOf } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { unknownUsage } from "../../core/Usage.ts"
import { Model } from "../../stage/Model.ts"
import { type Case, makeCase, same, type Steps } from "./Case.ts"

const FAILURES = ["authentication", "invalid-request", "context-overflow", "quota", "rate-limit", "server"] as const

/** The script for the fake provider of `Conformance.model`: what it does with every request. */
export interface Scripted {
  /** Makes the provider fail at once, with its own response for this kind of failure. */
  readonly failure?: (typeof FAILURES)[number]
  /** The pieces of text to stream. */
  readonly text: ReadonlyArray<string>
  /** The tool calls to stream after the text, by their names on the wire. */
  readonly calls: ReadonlyArray<{ readonly id: string; readonly name: string; readonly arguments: Schema.JsonObject }>
  /** The usage to report. If it is left out, the provider reports none. */
  readonly usage?: { readonly inputTokens: number; readonly outputTokens: number }
  /** After the text the stream is closed with no proper end, or is left open. */
  readonly stop?: "cut" | "stall"
}

/** The fake for `Conformance.model`: your `Model` Layer, connected to a fake provider. */
export interface Fake {
  readonly layer: Layer.Layer<Model, unknown>
  /** How many requests the provider has had. */
  readonly requests: () => number
  /** How many of the provider's requests are still open. */
  readonly open: () => number
}

/** The options of `Conformance.model`. */
export interface ModelOptions {
  /** What the fake cannot do. The cases that need it are left out. */
  readonly without?: ReadonlyArray<"calls" | "usage" | "failure" | "stop"> | undefined
}

const PATIENCE = "5 seconds"

const read = { name: "fs.read", description: "Reads.", parameters: { type: "object", properties: { path: {} } } }

const makeRequest = (): ModelRequest => ({
  purpose: "step",
  system: "Be brief.",
  tools: [structuredClone(read)],
  messages: [
    { role: "user", content: "Read a." },
    {
      role: "assistant",
      content: [{ type: "tool_call", id: "abcdefghi", name: read.name, arguments: '{"path":"a"}' }]
    },
    { role: "tool", callId: "abcdefghi", name: read.name, status: "ok", content: "A" },
    { role: "user", content: [{ type: "text", text: "And now?" }] }
  ]
})

const text = ["Hel", "lo, 世界 🙂", '\n"data: [DONE]"\n\n', " "]
const call = (id: string) => ({ id, name: "fs_read", arguments: { path: `${id}/é "q".txt` } })

type Connected = Omit<Fake, "layer"> & { readonly model: Model["Service"] }

/** One call: its events, and its error if it failed. */
const ask = Effect.fnUntraced(function* ({ model }: Connected, request = makeRequest()) {
  const events: Array<Stream.Success<ReturnType<typeof model.stream>>> = []
  const error = yield* Stream.runForEach(model.stream(request), (event) => Effect.sync(() => events.push(event))).pipe(
    Effect.match({ onSuccess: () => undefined, onFailure: (failure) => failure })
  )
  return { events, error, replies: events.filter((event) => event.kind === "reply") }
})

const replyOf = Effect.fnUntraced(function* (fake: Connected, request?: ModelRequest) {
  const { events, error, replies } = yield* ask(fake, request)
  if (error !== undefined) fail(`The call failed: ${describe(error)}`)
  return { events, replies, reply: replies.at(-1) ?? fail("There was no reply.") }
})

const errorOf = Effect.fnUntraced(function* (fake: Connected) {
  const { error, replies } = yield* ask(fake)
  same(replies, [])
  return error instanceof ProviderError ? error : fail(`It must fail with a ProviderError, not ${describe(error)}.`)
})

const holds = (name: string, script: Partial<Scripted>, steps: (fake: Connected) => Steps) => ({ name, script, steps })

const calling = (name: string, calls: Scripted["calls"]) =>
  holds(name, { calls }, function* (fake) {
    const { reply } = yield* replyOf(fake)
    same(
      callsOf(reply.message).map((each) => [each.name, JSON.parse(each.arguments)]),
      calls.map((each) => [each.name, each.arguments])
    )
    same(reply.finish, "tool_calls")
  })

const rules = [
  holds("the text deltas, joined, are the reply's text", { text }, function* (fake) {
    const { events, reply } = yield* replyOf(fake)
    same(textOf(reply.message.content), text.join(""))
    same(events.map((event) => (event.kind === "text" ? event.delta : "")).join(""), text.join(""))
  }),
  holds("there is exactly one reply, which comes last and names its model", { text }, function* (fake) {
    const { events, replies, reply } = yield* replyOf(fake)
    same([replies.length, events.at(-1)?.kind], [1, "reply"])
    same([reply.message.role, reply.message.model, reply.finish], ["assistant", fake.model.id, "stop"])
  }),
  calling("a call keeps its name and its arguments", [call("a")]),
  calling("parallel calls stay apart, and in order", [call("a"), call("b"), call("c")]),
  holds("usage is as reported", { text, usage: { inputTokens: 11, outputTokens: 3 } }, function* (fake) {
    const { usage } = (yield* replyOf(fake)).reply
    same([usage.inputTokens, usage.outputTokens], [11, 3])
  }),
  holds("usage that is not reported is unknown, not zero", { text }, function* (fake) {
    same((yield* replyOf(fake)).reply.usage, unknownUsage)
  }),
  ...FAILURES.map((failure) =>
    holds(`a failure of the class ${failure} has that reason`, { failure }, function* (fake) {
      same((yield* errorOf(fake)).reason, failure)
    })
  ),
  holds("a stream that is cut gives no reply, and can be retried", { text, stop: "cut" }, function* (fake) {
    const { error, replies } = yield* ask(fake)
    same(replies, [])
    // `ModelCall` takes a stream that just ends for an incomplete one.
    ok(error === undefined || (error instanceof ProviderError && error.isRetryable), `It gave: ${describe(error)}`)
    same({ requests: fake.requests() }, { requests: 1 })
  }),
  holds("the adapter never retries by itself", { failure: "server" }, function* (fake) {
    yield* errorOf(fake)
    same({ requests: fake.requests() }, { requests: 1 })
  }),
  holds("an interruption releases the request", { text, stop: "stall" }, function* (fake) {
    const heard = yield* Deferred.make<void>()
    const listening = Stream.runForEach(fake.model.stream(makeRequest()), () => Deferred.succeed(heard, undefined))
    const fiber = yield* Effect.forkChild(listening)
    yield* Effect.raceFirst(Deferred.await(heard), Fiber.join(fiber))
    same({ open: fake.open() }, { open: 1 })
    yield* Fiber.interrupt(fiber)
    for (let looks = 0; looks < 200 && fake.open() > 0; looks++) yield* Effect.sleep("5 millis")
    ok(fake.open() === 0, "The request was still open a second later.")
  }),
  holds("the request is not changed", { text }, function* (fake) {
    const request = makeRequest()
    yield* replyOf(fake, request)
    same(request, makeRequest())
  })
]

/**
 * Returns the conformance tests for a `Model` adapter. `connect` starts a fake provider that follows a script, for the
 * length of one test.
 */
export const model = (
  connect: (script: Scripted) => Effect.Effect<Fake, unknown, Scope.Scope>,
  { without = [] }: ModelOptions = {}
): Array<Case> =>
  rules
    .filter(({ script }) => !without.some((feature) => feature in script))
    .map(({ name, script, steps }) => {
      const work = Effect.gen(function* () {
        const fake = yield* connect({ text: [], calls: [], ...script })
        const built = Context.get(yield* Layer.build(Layer.fresh(fake.layer)), Model)
        const connected = { model: built, requests: () => fake.requests(), open: () => fake.open() }
        const orElse = () => Effect.fail(`It was still waiting after ${PATIENCE}.`)
        yield* Effect.timeoutOrElse(
          Effect.gen(() => steps(connected)),
          { duration: PATIENCE, orElse }
        )
      })
      // The provider is outside Effect, and a test's clock would never let a wait for it end.
      return makeCase(name, Effect.provideService(work, Clock.Clock, Clock.Clock.defaultValue()))
    })
