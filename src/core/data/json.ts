import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Envelope from "../Envelope.ts"
import { frozen } from "./frozen.ts"

export const isJson = Schema.is(Schema.Json)

/** What is recorded of an envelope beside its content. An instance, such as a client or a `Redacted` secret, is not. */
export const plainFields = (envelope: Envelope.Envelope, session: string) => {
  const fields = Object.entries(Envelope.normalize(envelope)).filter(
    ([name, value]) =>
      name !== "content" &&
      !(name === "session" && value === session) &&
      Result.getOrElse(
        Result.try(() => isJson(frozen([[value]]))),
        () => false
      )
  )
  return fields.length === 0 ? undefined : (Object.fromEntries(fields) as Schema.JsonObject) // Each is JSON.
}

/** The fields that a timer, a report or a child takes from a turn. No front end is there to run tools for those. */
export const inheritedFields = (envelope: Envelope.Envelope, session: string) => {
  const { forkOf: _, frontEnd: __, ...fields } = plainFields(envelope, session) ?? {}
  return fields
}

/**
 * The value that a text holds, or `undefined` if the text is not JSON.
 *
 * @internal
 */
export const parseJson = (text: string): unknown => {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
