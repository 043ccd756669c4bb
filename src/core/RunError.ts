/** The errors of a turn as a Schema, for code that stores them or sends them to another process. */
import * as Schema from "effect/Schema"
import * as SchemaTransformation from "effect/SchemaTransformation"
import * as Struct from "effect/Struct"
import {
  AbortTurn,
  ConfigurationError,
  ErrorJson,
  InvalidInput,
  LimitError,
  NotFound,
  ProviderError,
  StageError,
  StoreError,
  type TurnError
} from "./Errors.ts"
import { Pending } from "./StreamEvent.ts"
import { Waiting } from "./TurnResult.ts"

/** What `agent.run` can fail with, besides the tagged errors of a user's own middleware. */
export type RunError = TurnError | Waiting

const make = () => {
  const message = Schema.String
  const Stored = Schema.TaggedUnion({
    InvalidInput: { message },
    ConfigurationError: { message },
    NotFound: { message },
    AbortTurn: { message },
    ProviderError: {
      message,
      reason: Schema.Literals([
        "authentication",
        "invalid-request",
        "context-overflow",
        "quota",
        "rate-limit",
        "server",
        "network",
        "timeout",
        "incomplete"
      ]),
      status: Schema.optional(Schema.Finite),
      retryAfterMs: Schema.optional(Schema.Number),
      retryable: Schema.optional(Schema.Boolean),
      refused: Schema.optional(Schema.Array(ErrorJson))
    },
    StoreError: {
      message,
      reason: Schema.Literals(["conflict", "lease-lost", "locked", "unavailable", "corrupt", "format", "full", "io"])
    },
    LimitError: {
      message,
      reason: Schema.Literals(["steps", "tokens", "time", "depth", "money", "repeats", "context", "output"])
    },
    StageError: { message, stage: Schema.String, plugin: Schema.optional(Schema.String) },
    Waiting: { message, namespace: Schema.String, session: Schema.String, pending: Schema.Array(Pending) }
  })
  type Stored = typeof Stored.Type

  const revive = Stored.match({
    InvalidInput: (fields) => new InvalidInput(fields),
    ConfigurationError: (fields) => new ConfigurationError(fields),
    NotFound: (fields) => new NotFound(fields),
    AbortTurn: (fields) => new AbortTurn(fields),
    ProviderError: (fields) => new ProviderError(fields),
    StoreError: (fields) => new StoreError(fields),
    LimitError: (fields) => new LimitError(fields),
    StageError: (fields) => new StageError(fields),
    Waiting: (fields) => new Waiting(fields)
  })
  // The parameter's type makes a new error or reason fail to compile until it is listed above.
  // The cast is sound, since the keys are those of the error's own case. An Error's `message` is not enumerable.
  const fieldsOf = (error: Stored) =>
    ({ ...Struct.pick(error, Struct.keys(Stored.cases[error._tag].fields)), message: error.message }) as Stored
  const classes = [
    InvalidInput,
    ConfigurationError,
    NotFound,
    AbortTurn,
    ProviderError,
    StoreError,
    LimitError,
    StageError,
    Waiting
  ]
  const isRunError = (value: unknown): value is RunError => classes.some((Class) => value instanceof Class)

  return Stored.pipe(
    Schema.decodeTo(
      Schema.declare(isRunError, { expected: "one of Capstan's errors" }),
      SchemaTransformation.transform<RunError, Stored>({ decode: revive, encode: fieldsOf })
    )
  )
}

/**
 * The Schema of `TurnError` and `Waiting`, as an Activity's `error` needs. It decodes to the same classes with their
 * fields. It never encodes a `cause` or a stack, which may hold secrets. It is built when it is first used.
 */
export const RunError: Schema.Codec<RunError, { readonly _tag: RunError["_tag"]; readonly message: string }> =
  Schema.suspend(make)
