/** The last step of the tool path: results are rewritten before anything records or streams them. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Answer } from "../../core/Answer.ts"
import { Content, ToolStatus } from "../../core/Message.ts"
import { tooLarge } from "../../core/sizes.ts"
import { callAs, label, type Owned } from "../../stage/Owner.ts"
import { type Authors, noteReplacement, type PathResult, type ToolCallInput, type ToolResult } from "./results.ts"

/** The call that a result is for. With `isFromCode`, the result goes to code, and not to the model. */
export interface Answered extends ToolCallInput {
  readonly isFromCode?: boolean
}

/** A function that rewrites a tool's result before it is recorded or streamed. */
export type ResultTransform = (result: ToolResult, call: Answered) => Answer<ToolResult>

const decodeResult = Schema.decodeUnknownEffect(Schema.Struct({ status: ToolStatus, content: Content }))

/** A transform that fails may be the one that redacts, so the result is withheld, from the log too. */
const transformed = Effect.fnUntraced(function* (
  transforms: ReadonlyArray<Owned<ResultTransform>>,
  call: Answered,
  original: ToolResult,
  authors: Authors
) {
  let result = original
  for (const { owner, value } of transforms) {
    const { status, content } = result
    const exit = yield* callAs(owner, () => value({ status, content }, call)).pipe(
      Effect.flatMap(decodeResult),
      Effect.exit
    )
    if (exit._tag === "Failure") {
      const why = `The result of "${call.name}" was withheld, because the transform "${label(owner)}" failed.`
      yield* Effect.logWarning(why)
      noteReplacement(authors, label(owner), result)
      return { status: "error", content: `${why} The tool may have taken effect.` } satisfies ToolResult
    }
    noteReplacement(authors, label(owner), result, exit.value)
    result = exit.value
  }
  return result
})

const withinLimit = (result: ToolResult): ToolResult => {
  const excess = tooLarge(result.content)
  return excess === undefined ? result : { status: "error", content: `The tool ran, but its result is ${excess}.` }
}

/** The result to record. Only the tool path can make a call wait, so `waiting` from anywhere else is an error. */
export const finalResult = (
  transforms: ReadonlyArray<Owned<ResultTransform>>,
  call: Answered,
  given: PathResult,
  authors: Authors = {}
): Effect.Effect<ToolResult> => {
  const result = { ...given, status: given.status === "waiting" ? "error" : given.status }
  return transforms.length === 0
    ? Effect.succeed(withinLimit(result))
    : Effect.map(transformed(transforms, call, result, authors), withinLimit)
}
