/**
 * Messages are plain immutable data. The same objects go to hooks, the store and the provider adapter, so an
 * adapter may cache a message's encoding by its identity.
 */
import * as Schema from "effect/Schema"
import { byIdentity } from "./data/byIdentity.ts"

/** A piece of text in a message's content. */
export const TextPart = Schema.Struct({ type: Schema.Literal("text"), text: Schema.String })
/** A piece of text in a message's content. */
export type TextPart = typeof TextPart.Type

/** An image. `data` is base64, or an `http(s)` URL for the provider to fetch. */
export const ImagePart = Schema.Struct({ type: Schema.Literal("image"), mediaType: Schema.String, data: Schema.String })
/** An image. `data` is base64, or an `http(s)` URL for the provider to fetch. */
export type ImagePart = typeof ImagePart.Type

/** A document, such as a PDF. `data` is base64, or an `http(s)` URL for the provider to fetch. */
export const FilePart = Schema.Struct({
  type: Schema.Literal("file"),
  mediaType: Schema.String,
  data: Schema.String,
  name: Schema.optional(Schema.String)
})
/** A document, such as a PDF. `data` is base64, or an `http(s)` URL for the provider to fetch. */
export type FilePart = typeof FilePart.Type

/** One piece of a user's or a tool's content: text, an image or a file. */
export const Part = Schema.Union([TextPart, ImagePart, FilePart])
/** One piece of a user's or a tool's content: text, an image or a file. */
export type Part = typeof Part.Type

/** What a user or a tool says: a string, or an array of text, image and file parts. */
export const Content = Schema.Union([Schema.String, Schema.Array(Part)])
/** What a user or a tool says: a string, or an array of text, image and file parts. */
export type Content = typeof Content.Type

/** A model's reasoning. `opaque` holds whatever its provider needs back with it, such as a signature. */
export const ReasoningPart = Schema.Struct({
  type: Schema.Literal("reasoning"),
  text: Schema.String,
  opaque: Schema.optional(Schema.Json)
})
/** A model's reasoning. `opaque` holds whatever its provider needs back with it, such as a signature. */
export type ReasoningPart = typeof ReasoningPart.Type

/**
 * A model's request for a tool. `arguments` is the text that the model wrote, which may not be JSON.
 *
 * An adapter puts the provider's id in `id`. Before the reply is recorded, the loop moves that to `providerId`
 * and mints an `id` of nine letters and digits, since a provider's may be empty or repeat.
 */
export const ToolCallPart = Schema.Struct({
  type: Schema.Literal("tool_call"),
  id: Schema.String,
  name: Schema.String,
  arguments: Schema.String,
  providerId: Schema.optional(Schema.String),
  /** Set by the loop when the output limit ended the reply inside this call. */
  truncated: Schema.optional(Schema.Boolean),
  opaque: Schema.optional(Schema.Json)
})
/** A model's request for a tool. `arguments` is the text that the model wrote, which may not be JSON. */
export type ToolCallPart = typeof ToolCallPart.Type

/** A message from the user. A `transient` one stands at the end of one request, and is not part of the conversation. */
export const UserMessage = Schema.Struct({
  role: Schema.Literal("user"),
  content: Content,
  transient: Schema.optional(Schema.Boolean)
})
/** A message from the user. A `transient` one stands at the end of one request, and is not part of the conversation. */
export type UserMessage = typeof UserMessage.Type

/** A run of a model's text. `phase` is the Responses API's word for what it is, such as `commentary`. */
const ReplyTextPart = Schema.Struct({ ...TextPart.fields, phase: Schema.optional(Schema.String) })

/** What an adapter must remember of the request behind a reply, so that later requests extend that one. */
const Basis = Schema.Struct({
  /** The transient messages that ended the request. */
  reminders: Schema.optional(Schema.Array(Content)),
  /** A hash of the request, for a model that binds its reasoning to everything before it. */
  digest: Schema.optional(Schema.String),
  /** The provider had refused the earlier replies' reasoning, so the request held none. */
  dropsReasoning: Schema.optional(Schema.Boolean)
})

/** A model's reply, in the order written. `model` is the id of the `Model` that made it, if one did. */
export const AssistantMessage = Schema.Struct({
  role: Schema.Literal("assistant"),
  content: Schema.Array(Schema.Union([ReplyTextPart, ReasoningPart, ToolCallPart])),
  model: Schema.optional(Schema.String),
  basis: Schema.optional(Basis)
})
/** A model's reply, in the order written. `model` is the id of the `Model` that made it, if one did. */
export type AssistantMessage = typeof AssistantMessage.Type

/** How a tool call ended. `unknown` means that it started, and nobody saw it finish. */
export const ToolStatus = Schema.Literals(["ok", "error", "denied", "cancelled", "unknown"])
/** How a tool call ended. `unknown` means that it started, and nobody saw it finish. */
export type ToolStatus = typeof ToolStatus.Type

/** The message that holds a tool call's result. Each call has exactly one. */
export const ToolMessage = Schema.Struct({
  role: Schema.Literal("tool"),
  callId: Schema.String,
  name: Schema.String,
  status: ToolStatus,
  content: Content
})
/** The message that holds a tool call's result. Each call has exactly one. */
export type ToolMessage = typeof ToolMessage.Type

/** One message of a conversation. */
export const Message = Schema.Union([UserMessage, AssistantMessage, ToolMessage])
/** One message of a conversation. */
export type Message = typeof Message.Type

/** Returns the text of a message's content, without its reasoning, tool calls or media. */
export const textOf = (content: Message["content"]): string => {
  if (typeof content === "string") return content
  let text = ""
  for (const part of content) if (part.type === "text") text += part.text
  return text
}

const findCalls = (message: AssistantMessage) => message.content.filter((part) => part.type === "tool_call")
const knownCalls = byIdentity(findCalls)

/** Returns the tool calls in a model's reply, in order. */
export const callsOf = (message: AssistantMessage): ReadonlyArray<ToolCallPart> =>
  Object.isFrozen(message) ? knownCalls(message) : findCalls(message)

/** Whether content has no media, and no text but white space. */
export const isBlank = (content: Content): boolean =>
  textOf(content).trim() === "" && (typeof content === "string" || content.every((part) => part.type === "text"))
