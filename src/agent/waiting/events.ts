/** Events from outside. Each is an item in its session's inbox until a call that waits for its name takes it. */
import * as Effect from "effect/Effect"
import * as JsonSchema from "effect/JsonSchema"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaRepresentation from "effect/SchemaRepresentation"
import { createHash } from "node:crypto"
import { describe, InvalidInput, type StoreError } from "../../core/Errors.ts"
import { frozen } from "../../core/data/frozen.ts"
import { checkName } from "../../core/text/names.ts"
import type { Store } from "../../tape/siblings.ts"
import { readHeld } from "../../tape/Tape.ts"
import type { TapeId } from "../../tape/TapeStore.ts"
import { awaitedOrKeptIn, lastTurn } from "../../tape/turns.ts"

const EVENT = "event:"
/** How many events a session keeps for calls that do not wait yet, and how many characters of JSON each may have. */
const [MAX_EARLY, MAX_PAYLOAD] = [100, 2 ** 20]

const isEvent = Schema.is(Schema.Struct({ event: Schema.String, payload: Schema.String }))
const refuse = (message: string) => new InvalidInput({ message })

export const checkEventName = (name: unknown) =>
  typeof name === "string" && name.length > 0 && name.length <= 256
    ? Effect.void
    : Effect.fail(refuse("An event's name must be text of 1 to 256 characters."))

/** The events that no call has taken, the oldest first. A payload is JSON text. */
export const eventsOf = (store: Store, id: TapeId) =>
  Effect.map(store.inbox(id, { only: EVENT }), (items) =>
    items.flatMap(({ key, data }) =>
      key.startsWith(EVENT) && isEvent(data) ? [{ key, event: data.event, payload: data.payload }] : []
    )
  )

/** The id under which a session is resumed for the event with this inbox key. */
const resumeId = (key: string) => `event-${key.slice(EVENT.length)}`

/** The resume ids of the events that a call waits for and has not taken, as when a process died just after storing one. */
export const untakenEvents = Effect.fnUntraced(function* (store: Store, id: TapeId) {
  const events = yield* eventsOf(store, id)
  const waits = events.length === 0 ? [] : awaitedOrKeptIn(lastTurn(yield* readHeld(store, id))?.entries ?? [])
  return events
    .filter(({ event }) => waits.some(({ waitsFor }) => waitsFor?.event === event))
    .map(({ key }) => resumeId(key))
})

/** Says how a payload does not fit. The handler checks it again, with the rules that a JSON Schema cannot hold. */
const misfit = (schema: Schema.JsonObject, payload: unknown) =>
  Result.try(() => SchemaRepresentation.fromJsonSchemaDocument(JsonSchema.fromSchemaDraft2020_12(schema))).pipe(
    Result.map((made) => Schema.decodeUnknownResult(made as Schema.Codec<unknown>, { errors: "all" })(payload)),
    Result.match({ onFailure: () => undefined, onSuccess: (fit) => (fit._tag === "Failure" ? fit.failure : undefined) })
  )

/** The result of `router.deliver`: the session that got the event, and what became of the event. */
export interface Delivered extends TapeId {
  /** `delivered` if a call waits for it, `kept` for a call that will, and `duplicate` if it had come before. */
  readonly status: "delivered" | "kept" | "duplicate"
}

/** Stores an event. `wakes` is the id under which to resume the session, if a call waits for the event. */
export const storeEvent = Effect.fnUntraced(function* (
  store: Store,
  id: TapeId,
  event: string,
  given: unknown,
  key: string | undefined
): Effect.fn.Return<Delivered & { readonly wakes: string | undefined }, InvalidInput | StoreError> {
  yield* Effect.all([checkEventName(event), checkName("session id", id.session), checkName("namespace", id.namespace)])
  if (key !== undefined) yield* checkName("key", key)
  const json = yield* Effect.try({
    try: () => JSON.stringify(frozen(given ?? null)),
    catch: (error) => refuse(`An event's payload must be JSON: ${describe(error)}`)
  })
  if (json.length > MAX_PAYLOAD) return yield* refuse(`An event's payload may have ${MAX_PAYLOAD} characters of JSON.`)

  const waitIn = Effect.map(readHeld(store, id), (entries) => {
    const turn = lastTurn(entries)
    const wait = awaitedOrKeptIn(turn?.entries ?? []).find(({ waitsFor }) => waitsFor?.event === event)
    return { parent: turn?.start.parent, schema: wait?.waitsFor?.schema }
  })
  const { parent, schema } = yield* waitIn
  // A child waits through its root.
  if (parent?.delegated) return yield* storeEvent(store, { ...id, session: parent.session }, event, given, key)
  const error = schema && misfit(schema, JSON.parse(json))
  if (error)
    return yield* refuse(`The payload of "${event}" does not fit, and the call goes on waiting: ${error.message}`)

  const digest = createHash("sha256").update(JSON.stringify(key === undefined ? [event, "", json] : [event, key]))
  const name = digest.digest("hex").slice(0, 32)
  const others = (yield* eventsOf(store, id)).filter((each) => each.key !== EVENT + name)
  if (schema === undefined && others.length >= MAX_EARLY)
    return yield* refuse(`The session keeps ${MAX_EARLY} events that no call has waited for, which is its limit.`)
  const { status } = yield* store.enqueue(id, { key: EVENT + name, data: { event, payload: json } })
  // A call that begins to wait after this reading finds the event by itself.
  const wakes = status !== "consumed" && (yield* waitIn).schema !== undefined ? resumeId(EVENT + name) : undefined
  return { ...id, wakes, status: status !== "accepted" ? "duplicate" : (wakes ?? schema) ? "delivered" : "kept" }
})
