/** An AG-UI run is a message, or the answers to the interrupts that ended the run before. Its thread is the session. */
import type * as AgUi from "effect/ai/AgUiSchema"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { createHash } from "node:crypto"
import { InvalidInput, type Part } from "../../core/index.ts"
import { AgUiRun } from "./AgUiRun.ts"
import { Visitor } from "./authentication.ts"
import { answer, followAnswers, followMessage, submit } from "./exchange.ts"

const refuse = (message: string) => Effect.fail(new InvalidInput({ message }))

const partOf = (part: AgUi.ContentPart): Effect.Effect<Part, InvalidInput> => {
  if (part.type === "text") return Effect.succeed({ type: "text", text: part.text })
  const { mimeType, type, value: data } = part.source
  if (type === "file") return refuse("A provider's file id cannot be sent. Send the data, or a URL.")
  return Effect.succeed(
    part.type === "image"
      ? { type: "image", mediaType: mimeType ?? "image/*", data }
      : { type: "file", mediaType: mimeType ?? "application/octet-stream", data }
  )
}

/** A client sends its whole history each time, so each message has a key, and is taken once. */
const say = Effect.fnUntraced(function* (session: string, { content, id }: AgUi.UserMessage) {
  const key = createHash("sha256")
    .update(JSON.stringify([id, content]))
    .digest("base64url")
  return yield* submit(session, typeof content === "string" ? content : yield* Effect.forEach(content, partOf), { key })
})

const MOST_NEW_MESSAGES = 20

const sayNew = Effect.fnUntraced(function* ({ messages, threadId }: AgUi.RunAgentInput) {
  const spoken = messages.filter(({ role }) => role === "user" || role === "assistant" || role === "tool")
  const fresh = spoken
    .slice(spoken.findLastIndex(({ role }) => role !== "user") + 1)
    .filter((each) => each.role === "user")
  const recent = fresh.slice(-MOST_NEW_MESSAGES)
  if (!Arr.isArrayNonEmpty(recent)) return yield* refuse("A run needs a user's message last, or a resume.")
  const saying = Effect.map(
    Effect.forEach(recent, (message) => say(threadId, message)),
    Arr.lastNonEmpty
  )
  return (yield* followMessage(threadId, saying)).steps
})

const { optional } = Schema
const asApproval = Schema.decodeUnknownEffect(
  Schema.Struct({ approved: Schema.Boolean, reason: optional(Schema.String), reply: optional(Schema.String) })
)

const approvalOf = ({ interruptId, payload, status }: AgUi.ResumeEntry) =>
  (status === "cancelled" ? Effect.succeed({ approved: false }) : asApproval(payload)).pipe(
    Effect.map((approval) => ({ id: interruptId, approval })),
    Effect.catch(() => refuse(`The payload for "${interruptId}" must be { approved, reason?, reply? }.`))
  )

const resumeWith = Effect.fnUntraced(function* (session: string, entries: ReadonlyArray<AgUi.ResumeEntry>) {
  const answers = yield* Effect.forEach(entries, approvalOf)
  yield* (yield* Visitor).staying
  const answering = Effect.forEach(answers, ({ approval, id }) => answer(id, approval, session))
  return yield* followAnswers(
    session,
    answers.map(({ id }) => id),
    answering
  )
})

/** Stores the run's work, and gives its events. */
export const startRun = Effect.fnUntraced(function* (input: AgUi.RunAgentInput) {
  const steps = yield* input.resume?.length ? resumeWith(input.threadId, input.resume) : sayNew(input)
  const run = new AgUiRun(input)
  const cut: AgUi.Event = {
    type: "RUN_ERROR",
    code: "temporary",
    message: "The server has stopped. The work is stored: send the run again for its answer."
  }
  // Nothing is sent after the event that ends a run.
  return Stream.concat(Stream.flattenIterable(Stream.map(steps, (step) => run.take(step))), Stream.succeed(cut))
})
