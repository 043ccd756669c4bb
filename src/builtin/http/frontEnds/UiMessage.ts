/** What the AI SDK's `useChat` sends and is sent, as far as Capstan reads it. */
import * as Schema from "effect/Schema"

const { optional, String: Text } = Schema

const Part = Schema.Struct({
  type: Text,
  text: optional(Text),
  url: optional(Text),
  mediaType: optional(Text),
  filename: optional(Text),
  toolCallId: optional(Text),
  state: optional(Text),
  input: optional(Schema.Unknown),
  output: optional(Schema.Unknown),
  errorText: optional(Text),
  approval: optional(
    Schema.Struct({
      id: Text,
      approved: optional(Schema.Boolean),
      reason: optional(Text),
      descriptor: optional(Schema.Struct({ needsReply: optional(Schema.Boolean) }))
    })
  )
})

const UiMessage = Schema.Struct({ id: Text, role: Text, parts: Schema.Array(Part) })
export type UiMessage = typeof UiMessage.Type

export const ChatRequest = Schema.Struct({
  id: Schema.NonEmptyString,
  messages: Schema.Array(UiMessage),
  trigger: optional(Schema.Literals(["submit-message", "regenerate-message"])),
  messageId: optional(Text),
  wholeHistory: optional(Schema.Boolean)
})
export type ChatRequest = typeof ChatRequest.Type

export const Chunk = Schema.StructWithRest(Schema.Struct({ type: Text }), [Schema.Record(Text, Schema.Unknown)])
export type Chunk = typeof Chunk.Type
