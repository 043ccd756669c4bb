/**
 * Suspends a tool's call until a time, an event or a reply. The turn ends as `waiting`, and holds nothing meanwhile.
 *
 * The handler then runs again from its start, in any process, and the wait gives its result at once. So the tool must be
 * annotated `Tool.Idempotent` or `Tool.Readonly`.
 */
import * as Tool from "effect/ai/Tool"
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { AbortTurn, describe, type InvalidInput } from "../../core/Errors.ts"
import { CALL_ID_LENGTH, Ids } from "../../core/Ids.ts"
import { type Time, timeOf } from "../../core/text/time.ts"
import type { Turn } from "../../stage/Turn.ts"
import type { EntryOf } from "../../tape/Entry.ts"
import { lastTurn } from "../../tape/turns.ts"
import type { Approval } from "../tools/answers.ts"
import { Approver, askInLine } from "../tools/approval.ts"
import { Call } from "../tools/Call.ts"
import { SUSPENDED } from "../tools/MountedTool.ts"
import { codecOf } from "../tools/parameters.ts"
import { checkEventName } from "./events.ts"

/** A wait that cannot be kept is the tool's own mistake, which no model can mend. */
const misuse = (message: string) => Effect.die(new AbortTurn({ message }))

/** Finds what has been recorded of the handler's next wait, and gives the way to begin that. */
const nextWait = Effect.gen(function* () {
  const call = yield* Call
  const { reached, waits: index } = call?.progress ?? {}
  if (call === undefined || reached === undefined || index === undefined)
    return yield* misuse("Only a tool's handler can wait.")
  const { id: callId, attempt, depth, progress } = call
  const { name } = reached
  if (!attempt.agent.tools.get(name)?.value.isRepeatable)
    return yield* misuse(`The tool "${name}" waits, so its handler runs again. Annotate it with Tool.Idempotent.`)
  if (depth > 0) return yield* misuse(`The tool "${name}" waits, which a call that code makes cannot do.`)
  if (progress.waiting !== undefined) return yield* Effect.die(SUSPENDED)
  progress.waits = index + 1

  const entries = lastTurn(attempt.tape.entries)?.entries ?? []
  const request = entries
    .filter((entry) => entry.kind === "approval_requested")
    .findLast((each) => each.callId === callId && each.waitsFor?.index === index)
  const answer = entries.filter((entry) => entry.kind === "approval_answered").findLast(({ id }) => id === request?.id)

  const suspend = Effect.fnUntraced(function* (until: number, event?: { event: string; schema: Schema.JsonObject }) {
    if (progress.waiting !== undefined) return yield* Effect.die(SUSPENDED)
    const deadline = until === Infinity ? "" : ` until ${new Date(until).toISOString()}`
    const reason = `It waits${event ? ` for the event "${event.event}"` : ""}${deadline}.`
    progress.waiting = { status: "waiting", content: reason }
    const asked = { id: (yield* Ids)(CALL_ID_LENGTH), callId, name, reason, guards: [], outlastsMessages: true }
    yield* attempt.tape
      .append({
        kind: "approval_requested",
        ...asked,
        // They have been through validation, which gives JSON.
        arguments: reached.arguments as EntryOf<"approval_requested">["arguments"],
        until: until === Infinity ? undefined : until,
        waitsFor: { index, ...event }
      })
      .pipe(Effect.catch((cause) => (delete progress.waiting, misuse(cause.message))))
    return yield* Effect.die(SUSPENDED)
  })
  return { request, answer, suspend }
})

const after = Effect.fnUntraced(function* (duration: Duration.Input) {
  const given = Duration.fromInput(duration)
  if (Option.isNone(given)) return yield* misuse(`A wait needs a duration such as "3 days", not ${describe(duration)}.`)
  const millis = Duration.toMillis(given.value)
  return millis === Infinity ? millis : yield* timeOf((yield* Clock.currentTimeMillis) + millis)
})

/**
 * Makes a tool call wait until a time: a `Date`, a `DateTime`, epoch milliseconds, or ISO 8601 text with its offset.
 * The handler then runs again from its start, so the tool must be `Tool.Idempotent` or `Tool.Readonly`.
 */
export const until = (time: Time): Effect.Effect<void, InvalidInput, Turn> =>
  Effect.flatMap(nextWait, ({ answer, suspend }) => (answer ? Effect.void : Effect.flatMap(timeOf(time), suspend)))

/**
 * Makes a tool call wait for a duration, counted from when the handler first reached this wait. The handler then runs
 * again from its start, so the tool must be `Tool.Idempotent` or `Tool.Readonly`.
 */
export const sleep = (duration: Duration.Input): Effect.Effect<void, InvalidInput, Turn> =>
  Effect.flatMap(after(duration), until)

const MAY_RESTART = "\nA reply may start the tool again from its beginning."

/**
 * Asks a person a question from a tool's handler, and returns the reply, or `undefined` if they refuse. An `Approver`
 * is asked at once. With none, the turn ends as `waiting`, and a reply runs the handler again. Any tool may ask: the
 * person is told of that restart.
 */
export const forReply = Effect.fnUntraced(function* (
  question: string
): Effect.fn.Return<string | undefined, never, Turn> {
  const call = yield* Call
  const { reached, questions } = call?.progress ?? {}
  if (call === undefined || reached === undefined || questions === undefined)
    return yield* misuse("Only a tool's handler can wait.")
  const { id: callId, attempt, depth, progress } = call
  if (progress.waiting !== undefined) return yield* Effect.die(SUSPENDED)

  const entries = lastTurn(attempt.tape.entries)?.entries ?? []
  const earlier = entries
    .filter((entry) => entry.kind === "approval_requested")
    .filter(
      (each) => each.callId === callId && each.handler && [question, question + MAY_RESTART].includes(each.reason)
    )
    .at(questions.filter((each) => each === question).length)
  questions.push(question)
  const replyIn = ({ approved, reply }: Approval) => (approved ? (reply ?? "") : undefined)
  const answer = entries.filter((entry) => entry.kind === "approval_answered").findLast(({ id }) => id === earlier?.id)
  if (answer !== undefined) return replyIn(answer)

  const approver = Option.getOrUndefined(yield* Effect.serviceOption(Approver))
  // A call that code makes cannot wait.
  if (approver === undefined && depth > 0) return undefined
  const { name } = reached
  const reason = approver || attempt.agent.tools.get(name)?.value.isRepeatable ? question : question + MAY_RESTART
  // The arguments have been through validation, which gives JSON.
  const request = {
    id: (yield* Ids)(CALL_ID_LENGTH),
    name,
    arguments: reached.arguments as Schema.JsonObject,
    reason,
    needsReply: true
  }
  const handler = approver ? "running" : "stopped"
  const orAbort = Effect.catch(({ message }: { readonly message: string }) => misuse(message))
  yield* orAbort(attempt.tape.append({ kind: "approval_requested", ...request, callId, guards: [], handler }))
  if (approver !== undefined) return replyIn(yield* orAbort(askInLine(attempt, approver, request)))
  progress.waiting = { status: "waiting", content: reason }
  return yield* Effect.die(SUSPENDED)
})

/** The options of `Wait.forEvent`. */
export interface EventOptions<E, R> {
  /** How long to wait before failing with `TimeoutError`. It may be `Infinity`. */
  readonly timeout: Duration.Input
  /** Starts the work that the event will report. It is not run again once the wait is recorded. */
  readonly start?: Effect.Effect<unknown, E, R> | undefined
}

/**
 * Makes a tool call wait for the event with this name, and returns its payload. `router.deliver` or `Capstan.deliver`
 * sends the event. The handler then runs again from its start, so the tool must be `Tool.Idempotent` or
 * `Tool.Readonly`.
 *
 * @example
 * const Ship = Tool.make("ship").annotate(Tool.Idempotent, true)
 * const shipping = Plugin.make("shipping").tool(Ship, () =>
 *   Wait.forEvent("shipped", Schema.Struct({ parcel: Schema.String }), { timeout: "3 days" })
 * )
 */
export const forEvent = Effect.fnUntraced(function* <A, E = never, R = never>(
  event: string,
  payload: Schema.Codec<A, unknown>,
  { timeout, start }: EventOptions<E, R>
): Effect.fn.Return<A, Cause.TimeoutError | InvalidInput | E, Turn | R> {
  yield* checkEventName(event)
  const { request, answer, suspend } = yield* nextWait
  if (answer?.approved === false) return yield* new Cause.TimeoutError(`The event "${event}" did not come in time.`)
  if (answer !== undefined) {
    const decoded = yield* Effect.result(
      Schema.decodeUnknownEffect(Schema.fromJsonString(codecOf<A>(payload)))(answer.reply)
    )
    if (decoded._tag === "Success") return decoded.success
    // The error would quote the payload, which may hold secrets.
    yield* Effect.logWarning(`The payload of an event "${event}" does not fit its Schema, so the call goes on waiting.`)
  }
  const deadline = request === undefined ? yield* after(timeout) : (request.until ?? Infinity)
  if (request === undefined && start !== undefined) yield* start
  // A JSON Schema is JSON, and the tape checks that it is.
  return yield* suspend(deadline, { event, schema: Tool.getJsonSchemaFromSchema(payload) as Schema.JsonObject })
})
