import { Schema } from "effect"
import {
  AbortTurn,
  ConfigurationError,
  InvalidInput,
  LimitError,
  NotFound,
  ProviderError,
  RunError,
  StageError,
  StoreError,
  Waiting
} from "effect-capstan/core"
import { expect, it } from "vitest"

const Json = Schema.fromJsonString(Schema.toCodecJson(RunError))
const refused = [{ kind: "provider", message: "No", tag: "ProviderError", reason: "invalid-request" }]
const pending = [{ id: "c1", name: "ask", arguments: { a: [null] }, reason: "Why?", needsReply: true, agent: "child" }]

it.for([
  [InvalidInput, {}],
  [ConfigurationError, {}],
  [NotFound, {}],
  [AbortTurn, {}],
  [ProviderError, { reason: "rate-limit" }],
  [ProviderError, { reason: "server", status: undefined, retryAfterMs: Infinity }],
  [ProviderError, { reason: "server", status: 503, retryAfterMs: 1.5, retryable: false, refused }],
  [StoreError, { reason: "format" }],
  [LimitError, { reason: "money" }],
  [StageError, { stage: "LoadState", plugin: "mine" }],
  [Waiting, { namespace: "n", session: "s", pending }]
])("error %# comes back as its class with its fields, and without its cause or stack", ([Class, fields]) => {
  const error = new Class({ ...fields, message: "It failed.", cause: new Error("sk-secret") })
  expect(Schema.encodeSync(RunError)(error)).toStrictEqual({ _tag: error._tag, message: "It failed.", ...fields })

  const back = Schema.decodeSync(Json)(Schema.encodeSync(Json)(error))
  expect(back).toBeInstanceOf(Class)
  for (const key of ["_tag", "message", "kind", ...Object.keys(fields)]) expect(back[key]).toEqual(error[key])
  expect(back.cause).toBeUndefined()
})

it("leaves a user's error of the same tag to its own Schema, and refuses what it does not know", () => {
  class Mine extends Schema.TaggedError<Mine>()("NotFound", { id: Schema.Int }) {}
  expect(Schema.encodeSync(Schema.Union([RunError, Mine]))(new Mine({ id: 7 }))).toEqual({ _tag: "NotFound", id: 7 })
  expect(() => Schema.encodeSync(RunError)(new Mine({ id: 7 }))).toThrow("one of Capstan's errors")
  expect(() => Schema.decodeSync(RunError)({ _tag: "StoreError", message: "", reason: "rain" })).toThrow("reason")
})
