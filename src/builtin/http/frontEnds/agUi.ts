/** An AG-UI run is a message, or the answers and results that the run before has asked for. Its thread is the session. */
import type * as AgUi from "effect/ai/AgUiSchema"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { InvalidInput, Part } from "../../../core/index.ts"
import { followLast } from "../exchange.ts"
import { AgUiRun } from "./AgUiRun.ts"
import { awaitedOf, carryOn, deliver, refuse, say, type ToolOutput } from "./conversation.ts"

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

const saidIn = Effect.fnUntraced(function* ({ content, id }: AgUi.UserMessage) {
  return { id, content: typeof content === "string" ? content : yield* Effect.forEach(content, partOf) }
})

const outputsIn = (message: AgUi.Message): Array<ToolOutput> => {
  if (message.role !== "tool") return []
  const { content, error, toolCallId: callId } = message
  return [
    { callId, isError: !!error, content: error || (typeof content === "string" ? content : JSON.stringify(content)) }
  ]
}

const MOST_NEW_MESSAGES = 20

const { optional } = Schema
const asApproval = Schema.decodeUnknownEffect(
  Schema.Struct({ approved: Schema.Boolean, reason: optional(Schema.String), reply: optional(Schema.String) })
)

const approvalOf = ({ interruptId, payload, status }: AgUi.ResumeEntry) =>
  (status === "cancelled" ? Effect.succeed({ approved: false }) : asApproval(payload)).pipe(
    Effect.map((approval) => ({ id: interruptId, approval })),
    Effect.catch(() => refuse(`The payload for "${interruptId}" must be { approved, reason?, reply? }.`))
  )

const hasWholeHistory = Schema.is(Schema.Struct({ wholeHistory: Schema.Literal(true) }))

const act = Effect.fnUntraced(function* (input: AgUi.RunAgentInput) {
  const { context, forwardedProps, messages, resume, runId, threadId, tools } = input
  const spoken = messages.filter(({ role }) => role === "user" || role === "assistant" || role === "tool")
  const from = spoken.findLastIndex(({ role }) => role !== "user") + 1
  const fresh = spoken.slice(from).filter((each) => each.role === "user")
  const outputs = yield* awaitedOf(threadId, spoken.flatMap(outputsIn))
  const answers = yield* Effect.forEach(resume ?? [], approvalOf)
  const recent = answers.length > 0 ? [] : yield* Effect.forEach(fresh.slice(-MOST_NEW_MESSAGES), saidIn)
  if (!Arr.isArrayNonEmpty(recent)) {
    const last = spoken.at(-1)
    // A result that no call waits for has been given before, so the run is a retry.
    const steps =
      answers.length + outputs.length > 0
        ? yield* carryOn(threadId, answers, outputs)
        : last?.role === "tool" && (yield* followLast(threadId, last.toolCallId))
    if (steps) return { steps, rewound: undefined }
    return yield* refuse("A run needs a user's message last, a resume, or the result of a call that waits.")
  }
  yield* deliver(threadId, outputs)
  // AG-UI's tools and context are JSON.
  const lent = tools.length + context.length > 0 && { frontEnd: { tools, context } as Schema.Json }
  return yield* say(threadId, {
    messages: recent,
    previous: spoken.slice(0, from).findLast(({ role }) => role === "user")?.id,
    wholeHistory: hasWholeHistory(forwardedProps),
    // The same run again is a retry, and so is any run while the answer is still to come.
    wantsAnother: ({ isHandled, start }) => isHandled && start !== undefined && start.envelope?.runId !== runId,
    fields: { runId, ...lent }
  })
})

/** Stores the run's work, and gives its events. */
export const startRun = Effect.fnUntraced(function* (input: AgUi.RunAgentInput) {
  const { rewound, steps } = yield* act(input)
  const run = new AgUiRun(input)
  const first: Array<AgUi.Event> = rewound
    ? [{ type: "CUSTOM", name: "rewound", value: { notUndone: rewound.notUndone } }]
    : []
  const cut: AgUi.Event = {
    type: "RUN_ERROR",
    code: "temporary",
    message: "The server has stopped. The work is stored: send the run again, with its runId, for its answer."
  }
  // Nothing is sent after the event that ends a run.
  return Stream.flattenIterable(Stream.map(steps, (step) => run.take(step))).pipe(
    Stream.prepend(first),
    Stream.concat(Stream.succeed(cut))
  )
})
