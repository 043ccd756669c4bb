/** What crosses between nodes is plain JSON. These make that of envelopes, errors and results, and make them again. */
import * as Data from "effect/Data"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Envelope from "../core/Envelope.ts"
import * as Errors from "../core/Errors.ts"
import { plainFields } from "../core/data/json.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import { Saved, TurnState } from "../core/TurnState.ts"
import type { Inbound } from "../session/Sessions.ts"

/** An instance, such as a client or a `Redacted` secret, stays behind. */
const plain = (fields: object) => ({ ...plainFields(fields, "") })

export const plainEnvelope = (envelope: Envelope.Envelope): Envelope.Envelope =>
  typeof envelope === "string" ? envelope : { ...plain(envelope), content: Envelope.content(envelope) }

export interface SentError {
  readonly _tag: string
  readonly message: string
}

/** A cause stays behind too: it may hold anything. */
export const sendError = (error: Errors.Tagged): SentError => ({
  ...plain({ ...error, cause: undefined }),
  _tag: error._tag,
  message: Errors.describe(error)
})

const { AbortTurn, ConfigurationError, InvalidInput, LimitError, NotFound, ProviderError, StageError, StoreError } =
  Errors
const errorClasses = {
  AbortTurn,
  ConfigurationError,
  InvalidInput,
  LimitError,
  NotFound,
  ProviderError,
  StageError,
  StoreError
}

/** One of ours has its class again. A user's has its tag and its plain fields, which is what `catchTag` needs. */
export const receiveError = ({ _tag, ...fields }: SentError): Errors.TurnError => {
  // The cast is sound: the fields came from an instance of that class, and a plugin's type declares its own errors.
  const Class = (
    Object.hasOwn(errorClasses, _tag) ? Reflect.get(errorClasses, _tag) : Data.TaggedError(_tag)
  ) as typeof NotFound
  return new Class(fields)
}

export type SentResult = Omit<TurnResult, "state"> & { readonly state: Schema.JsonObject }

export const sendResult = ({ state, outbounds, ...rest }: TurnResult): SentResult => {
  const durable = state["~durable"].used.map(({ name, codec, value }) => [
    name,
    Option.getOrUndefined(Schema.encodeUnknownOption(codec)(value))
  ])
  // Each is wrapped, so that no name is taken for an envelope's field.
  const values = Object.entries({ ...state.toJSON(), ...Object.fromEntries(durable) }).flatMap(([name, value]) =>
    Object.values(plain({ value })).map((json) => [name, json])
  )
  return { ...rest, outbounds: outbounds.map(plainEnvelope), state: Object.fromEntries(values) }
}

export const receiveResult = ({ state: values, ...rest }: SentResult): TurnResult => {
  const state = new TurnState()
  for (const [name, json] of Object.entries(values)) state.set(name, new Saved(json))
  return { ...rest, state }
}

export const plainInbound = (inbound: Inbound): Inbound => ({
  ...inbound,
  envelope: { ...(plainEnvelope(inbound.envelope) as object) }
})
