/** The routes of the AI SDK's `useChat`. A chat's id is the session. */
import * as Effect from "effect/Effect"
import * as HttpApiSchema from "effect/http-api/HttpApiSchema"
import * as Response from "effect/http/HttpServerResponse"
import * as Stream from "effect/Stream"
import type { InvalidInput, Part } from "../../../core/index.ts"
import { TapeStore } from "../../../tape/index.ts"
import { errorForClient } from "../errors.ts"
import { followLast, type Steps } from "../exchange.ts"
import { Included } from "../follow.ts"
import { type Answer, carryOn, refuse, say } from "./conversation.ts"
import type { ChatRequest, Chunk, UiMessage } from "./UiMessage.ts"
import { UiMessageRun } from "./UiMessageRun.ts"

type UiPart = UiMessage["parts"][number]

/** A part of any other type, such as the page's own data, is not for the model. */
const partsOf = ({ filename, mediaType, text, type, url = "" }: UiPart): Effect.Effect<Array<Part>, InvalidInput> => {
  if (type === "text") return Effect.succeed(text ? [{ type, text }] : [])
  if (type !== "file") return Effect.succeed([])
  const data = url.replace(/^data:[^,]*;base64,/i, "")
  if (data === url && !/^https?:\/\//i.test(url))
    return refuse("A file's url must be a data URL in base64, or an http(s) URL.")
  return Effect.succeed([
    mediaType?.startsWith("image/")
      ? { type: "image", mediaType, data }
      : { type, mediaType: mediaType || "application/octet-stream", data, ...(filename && { name: filename }) }
  ])
}

const contentOf = ({ parts }: UiMessage) =>
  Effect.map(Effect.forEach(parts, partsOf), (each) => {
    const all = each.flat()
    return all.length === 1 && all[0]!.type === "text" ? all[0]!.text : all
  })

/** The client has one field for words, so the reply to a question is its `reason`. */
const answersIn = ({ approval, state }: UiPart): Array<Answer> => {
  if (state !== "approval-responded" || approval?.approved === undefined) return []
  const { approved, descriptor, id, reason } = approval
  return [{ id, approval: { approved, [approved && descriptor?.needsReply ? "reply" : "reason"]: reason } }]
}

const CUT = "The server has stopped. The work is stored: resume the stream for its answer."

const respond = Effect.fnUntraced(function* (steps: Steps, run: UiMessageRun, first: ReadonlyArray<Chunk> = []) {
  const failed = (errorText: string): Chunk => ({ type: "error", errorText })
  const body = Stream.flattenIterable(Stream.map(steps, (step) => run.take(step))).pipe(
    Stream.prepend(first),
    Stream.concat(Stream.succeed(failed(CUT))),
    Stream.takeUntil(({ type }) => type === "finish" || type === "abort" || type === "error"),
    Stream.catchCause((cause) =>
      Stream.fromEffect(Effect.map(errorForClient(cause), ({ message }) => failed(message)))
    ),
    Stream.provideService(TapeStore, yield* TapeStore)
  )
  return HttpApiSchema.withHeaders({ body, headers: { "x-vercel-ai-ui-message-stream": "v1" as const } })
})

const withProgress = Effect.provideService(Included, ["progress"])

/** Takes a user's message, an edit of one, a request for another answer, or the answers to approvals. */
export const chat = Effect.fnUntraced(function* (request: ChatRequest) {
  const { id: session, messageId, messages, trigger, wholeHistory = false } = request
  const message = messages.find(({ id }) => id === messageId) ?? messages.at(-1)
  if (message?.role === "user") {
    // `useChat` names the message that it edits. So a list that leaves some out is by default only a second tab's.
    const earlier = wholeHistory ? messages.slice(0, messages.indexOf(message)) : []
    const { rewound, steps } = yield* say(session, {
      messages: [{ id: message.id, content: yield* contentOf(message) }],
      previous: earlier.findLast(({ role }) => role === "user")?.id,
      wholeHistory,
      wantsAnother: () => trigger === "regenerate-message" || messageId === message.id,
      fields: {}
    })
    const told = rewound ? [{ type: "data-rewound", data: { notUndone: rewound.notUndone }, transient: true }] : []
    return yield* respond(steps, new UiMessageRun(), told)
  }
  const answers = message?.parts.flatMap(answersIn) ?? []
  if (answers.length === 0) return yield* refuse("A chat needs a user's message last, or the answer to an approval.")
  return yield* respond(yield* carryOn(session, answers, []), new UiMessageRun(message))
}, withProgress)

/** Tells the last turn from its start. Its message keeps its id, so the client puts it in the place of what it has. */
export const resumeChat = Effect.fnUntraced(function* (session: string) {
  const steps = yield* followLast(session)
  return steps ? yield* respond(steps, new UiMessageRun()) : Response.empty()
}, withProgress)
