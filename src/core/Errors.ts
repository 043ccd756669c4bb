/** Every error that Capstan raises is tagged, has a stable `kind`, and names the culprit and the remedy. */
import * as Data from "effect/Data"
import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"

/** The coarse class of an error, for transports and scripts. Only `temporary` is worth a retry. */
export const ErrorKind = Schema.Literals([
  "invalid_input",
  "config",
  "provider",
  "tool",
  "temporary",
  "not_found",
  "unknown"
])
export type ErrorKind = typeof ErrorKind.Type

/** The JSON form of an error. It never holds a cause or a stack. */
export const ErrorJson = Schema.Struct({
  kind: ErrorKind,
  message: Schema.String,
  tag: Schema.optional(Schema.String),
  reason: Schema.optional(Schema.String)
})
export type ErrorJson = typeof ErrorJson.Type

/** Any error with a tag. One of these from a user's middleware reaches the caller intact. */
export interface Tagged {
  readonly _tag: string
}

const textField = (value: unknown, name: string) =>
  Predicate.hasProperty(value, name) && Predicate.isString(value[name]) && value[name] !== "" ? value[name] : undefined

export const isTagged = (value: unknown): value is Tagged => textField(value, "_tag") !== undefined

/** One line about anything that was thrown or failed with. */
export const describe = (error: unknown): string =>
  Predicate.isString(error)
    ? error
    : (textField(error, "message") ?? textField(error, "_tag") ?? Formatter.format(error))

const isErrorKind = Schema.is(ErrorKind)

/** The JSON form of any error. One with no `kind` of ours is `unknown`. */
export const errorJson = (error: unknown): ErrorJson => {
  const [kind, tag, reason] = ["kind", "_tag", "reason"].map((name) => textField(error, name))
  return {
    kind: isErrorKind(kind) ? kind : "unknown",
    message: describe(error),
    ...(tag !== undefined && { tag }),
    ...(reason !== undefined && { reason })
  }
}

interface Fields {
  readonly message: string
  readonly cause?: unknown
}

/** An envelope, a name or an entry is not acceptable. */
export class InvalidInput extends Data.TaggedError("InvalidInput")<Fields> {
  readonly kind = "invalid_input"
  override toJSON = () => errorJson(this)
}

/** The host's set-up is wrong. */
export class ConfigurationError extends Data.TaggedError("ConfigurationError")<Fields> {
  readonly kind = "config"
  override toJSON = () => errorJson(this)
}

/** Plugins could not be loaded, merged or built. It is raised at start-up, never in a turn. */
export class PluginError extends Data.TaggedError("PluginError")<Fields & { readonly plugins: ReadonlyArray<string> }> {
  readonly kind = "config"
  override toJSON = () => errorJson(this)
}

/** There is no such agent, session or entry. */
export class NotFound extends Data.TaggedError("NotFound")<Fields> {
  readonly kind = "not_found"
  override toJSON = () => errorJson(this)
}

/** Why a model call failed. */
export type ProviderReason =
  | "authentication"
  | "invalid-request"
  | "context-overflow"
  /** The account is out of credit: waiting does not help. */
  | "quota"
  | "rate-limit"
  | "server"
  | "network"
  | "timeout"
  /** The stream stopped before the reply was whole, or could not be read. */
  | "incomplete"

const transient = new Set<ProviderReason>(["rate-limit", "server", "network", "timeout", "incomplete"])

/** A model call failed. */
export class ProviderError extends Data.TaggedError("ProviderError")<{
  readonly message: string
  readonly reason: ProviderReason
  readonly status?: number | undefined
  /** How long the provider asked us to wait. */
  readonly retryAfterMs?: number | undefined
  /** Whether another attempt may succeed. By default the reason decides. */
  readonly retryable?: boolean | undefined
  /** @internal Why the server refused the earlier forms of this request, if it was sent in several. */
  readonly refused?: ReadonlyArray<ErrorJson> | undefined
}> {
  get isRetryable(): boolean {
    return this.retryable ?? transient.has(this.reason)
  }
  get kind(): "temporary" | "provider" {
    return this.isRetryable ? "temporary" : "provider"
  }
  override toJSON = () => errorJson(this)
}

export const isProviderError = (error: unknown, reason: ProviderReason): error is ProviderError =>
  error instanceof ProviderError && error.reason === reason

/** Why a store refused. */
export type StoreReason =
  /** The append was not at the end of the tape, or named an inbox item that is not queued. */
  | "conflict"
  /** The lease was released, or has passed to another writer. */
  | "lease-lost"
  /** Another process has the store, or it is busy. */
  | "locked"
  /** The database could not be reached in time. A write that was on its way may have been made. */
  | "unavailable"
  | "corrupt"
  /** The data is in a newer format than this release reads. */
  | "format"
  | "full"
  | "io"

/** A tape could not be read or written. */
export class StoreError extends Data.TaggedError("StoreError")<Fields & { readonly reason: StoreReason }> {
  get kind(): "temporary" | "config" | "unknown" {
    if (this.reason === "format") return "config"
    return this.reason === "corrupt" || this.reason === "io" ? "unknown" : "temporary"
  }
  override toJSON = () => errorJson(this)
}

/** Fail a tool's handler with this to fail the whole turn. Any other failure is a result that the model sees. */
export class AbortTurn extends Data.TaggedError("AbortTurn")<Fields> {
  readonly kind = "tool"
  override toJSON = () => errorJson(this)
}

/** The model did not finish within the agent's budget or one of its limits. */
export class LimitError extends Data.TaggedError("LimitError")<
  Fields & { readonly reason: "steps" | "tokens" | "time" | "depth" | "money" | "repeats" | "context" | "output" }
> {
  readonly kind = "provider"
  override toJSON = () => errorJson(this)
}

/** A stage or its middleware threw, died, or failed with something that has no tag. */
export class StageError extends Data.TaggedError("StageError")<
  Fields & { readonly stage: string; readonly plugin?: string | undefined }
> {
  readonly kind = "unknown"
  override toJSON = () => errorJson(this)
}

/** What a turn can fail with, besides the tagged errors of a user's own middleware. */
export type TurnError =
  | InvalidInput
  | ConfigurationError
  | NotFound
  | ProviderError
  | StoreError
  | AbortTurn
  | LimitError
  | StageError
