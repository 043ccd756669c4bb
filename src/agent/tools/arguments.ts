/** From the text that a model wrote to arguments that can be recorded. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { byIdentity } from "../../core/data/byIdentity.ts"
import { describe } from "../../core/Errors.ts"
import { frozen } from "../../core/data/frozen.ts"
import type { ToolCallPart } from "../../core/Message.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"

type Parsed = Result.Result<Schema.JsonObject, string>

const parse = (text: () => string): Parsed =>
  Result.try({
    // An entry holds arguments one level down, and `frozen` refuses what would be too deep there.
    try: (): unknown => frozen([JSON.parse(text())])[0],
    catch: (error) => `The arguments are not valid JSON: ${describe(error)}`
  }).pipe(
    Result.flatMap((value) =>
      // It came from `JSON.parse`.
      Predicate.isObject(value)
        ? Result.succeed(value as Schema.JsonObject)
        : Result.fail("The arguments must be a JSON object.")
    )
  )

/** Some models encode the whole object twice. */
const withoutQuotes = (text: string) => (text.startsWith('"{') ? String(JSON.parse(text)) : text)

/** A model's arguments, or what is wrong with them. Nothing at all stands for no arguments. */
export const argumentsOf = byIdentity((call: ToolCallPart): Parsed =>
  call.truncated
    ? Result.fail("The arguments were cut off by the output limit. Make the call again, with less in it.")
    : parse(() => withoutQuotes(call.arguments.trim()) || "{}")
)

/** A copy as JSON, which no getter or later change can make differ from what the guards saw. */
export const snapshot = (args: unknown): Parsed => parse(() => JSON.stringify(args))

/** A call as it is streamed. */
export const callEvent = (call: ToolCallPart): StreamEvent => ({
  kind: "tool_call",
  id: call.id,
  name: call.name,
  arguments: Result.getOrElse(argumentsOf(call), () => call.arguments)
})
