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
/** The coarse class of an error, for transports and scripts. Only `temporary` is worth a retry. */
export type ErrorKind = typeof ErrorKind.Type

/** The JSON form of an error. It never holds a cause or a stack. */
export const ErrorJson = Schema.Struct({
  kind: ErrorKind,
  message: Schema.String,
  tag: Schema.optional(Schema.String),
  reason: Schema.optional(Schema.String)
})
/** The JSON form of an error. It never holds a cause or a stack. */
export type ErrorJson = typeof ErrorJson.Type

/** Any error with a `_tag`. When your middleware fails with one, it reaches the caller intact. */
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

/** Converts any error to an `ErrorJson`. An error without one of Capstan's kinds gets the kind `unknown`. */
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

/** The error for an envelope, a name or an entry that is not acceptable. */
export class InvalidInput extends Data.TaggedError("InvalidInput")<Fields> {
  readonly kind = "invalid_input"
  override toJSON = () => errorJson(this)
}

/** The error for a mistake in the host's set-up, such as a bad option. */
export class ConfigurationError extends Data.TaggedError("ConfigurationError")<Fields> {
  readonly kind = "config"
  override toJSON = () => errorJson(this)
}

/** The error for plugins that could not be loaded, merged or built. It is raised at start-up, never in a turn. */
export class PluginError extends Data.TaggedError("PluginError")<Fields & { readonly plugins: ReadonlyArray<string> }> {
  readonly kind = "config"
  override toJSON = () => errorJson(this)
}

/** The error for an agent, session or entry that does not exist. */
export class NotFound extends Data.TaggedError("NotFound")<Fields> {
  readonly kind = "not_found"
  override toJSON = () => errorJson(this)
}

/** The `reason` of a `ProviderError`: why a model call failed. */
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

/** The error for a model call that failed. `reason` says why, and `isRetryable` whether another attempt may succeed. */
export class ProviderError extends Data.TaggedError("ProviderError")<{
  readonly message: string
  readonly reason: ProviderReason
  /** The HTTP status of the provider's response, if there was one. */
  readonly status?: number | undefined
  /** How long the provider asked the client to wait, in milliseconds. */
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

/** The `reason` of a `StoreError`: why a store could not read or write. */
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

/** The error for a tape that could not be read or written. `reason` says why. */
export class StoreError extends Data.TaggedError("StoreError")<Fields & { readonly reason: StoreReason }> {
  get kind(): "temporary" | "config" | "unknown" {
    if (this.reason === "format") return "config"
    return this.reason === "corrupt" || this.reason === "io" ? "unknown" : "temporary"
  }
  override toJSON = () => errorJson(this)
}

/**
 * The error with which a tool's handler fails the whole turn. Any other failure of a handler is a result that the model
 * sees.
 */
export class AbortTurn extends Data.TaggedError("AbortTurn")<Fields> {
  readonly kind = "tool"
  override toJSON = () => errorJson(this)
}

/** The error for a turn that did not finish within the agent's budget or limits. `reason` names the bound. */
export class LimitError extends Data.TaggedError("LimitError")<
  Fields & { readonly reason: "steps" | "tokens" | "time" | "depth" | "money" | "repeats" | "context" | "output" }
> {
  readonly kind = "provider"
  override toJSON = () => errorJson(this)
}

/** The error for a stage or middleware that threw, died, or failed with something that has no tag. */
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

/** Whether a Node error has one of these codes. */
export const hasCode = (cause: unknown, ...codes: Array<string>) =>
  Predicate.hasProperty(cause, "code") && codes.some((code) => code === cause.code)
