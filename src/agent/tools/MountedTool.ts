/** An `effect/ai` Tool and its handler, with everything that can be worked out once. */
import type * as Prompt from "effect/ai/Prompt"
import * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import { type Answer, answer } from "../../core/Answer.ts"
import { byIdentity } from "../../core/data/byIdentity.ts"
import { AbortTurn, describe, type TurnError } from "../../core/Errors.ts"
import { frozen } from "../../core/data/frozen.ts"
import type { Part } from "../../core/Message.ts"
import type { ToolSpec } from "../../core/ModelRequest.ts"
import { adviceOn } from "../../stage/Owner.ts"
import type * as Agent from "../Agent.ts"
import { Pinned, Precheck, Question, Touches } from "./annotations.ts"
import { codecOf, type Validate, type Validated, validatorOf } from "./parameters.ts"
import { type PathResult, toContent } from "./results.ts"

/** The defect with which `Wait` ends a handler's run, so that no handler of errors takes it for a failure. */
export const SUSPENDED = "The call waits."

/** A child, and what it is to do. */
export interface Assignment {
  readonly agent: Agent.Any
  readonly task: string
  readonly isBackground?: boolean
}

/** A tool's handler, with its types erased. */
export type Handler = (parameters: never, context: Toolkit.HandlerContext<Tool.Any>) => Answer<unknown>

export interface MountedTool {
  readonly tool: Tool.Any
  readonly spec: ToolSpec
  /** Read-only or idempotent: it may start twice for one call. */
  readonly isRepeatable: boolean
  readonly isReadOnly: boolean
  readonly isQuestion: boolean
  readonly isPinned: boolean
  readonly touches: string | undefined
  /** The result of a call that could not succeed. */
  readonly precheck: (args: Validated["value"]) => Effect.Effect<PathResult | undefined>
  /** It steers the loop, and changes nothing outside it. */
  readonly isControl?: boolean
  /** For a tool that starts a child: which, and with what task. */
  readonly assignmentOf?: (args: Validated["value"]) => Assignment
  readonly validate: Validate
  /** `onProgress` is given each preliminary result. */
  readonly run: (
    id: string,
    args: Validated["value"],
    onProgress?: (result: PathResult) => Effect.Effect<void>
  ) => Effect.Effect<PathResult, TurnError>
}

const toPart = (part: Prompt.ToolModelOutputPart): Part => {
  if (part.type === "text") return { type: "text", text: part.text }
  const { mediaType, fileName: name } = part
  const data =
    part.data instanceof Uint8Array
      ? Buffer.from(part.data).toString("base64")
      : String(part.data).replace(/^data:[^,]*;base64,/, "")
  return mediaType.startsWith("image/") ? { type: "image", mediaType, data } : { type: "file", mediaType, data, name }
}

/** A tool that declares no success may answer with anything. */
const encoderOf = (schema: Schema.Top): ((value: unknown) => Effect.Effect<unknown, Schema.SchemaError>) =>
  SchemaAST.isVoid(schema.ast) || SchemaAST.isUnknown(schema.ast)
    ? Effect.succeed
    : Schema.encodeUnknownEffect(codecOf(schema))

/** A tool with no parameters takes an object with none, which is the one form that every provider accepts. */
const parametersOf = (tool: Tool.Any) => {
  const schema = Tool.getJsonSchema(tool)
  return frozen(
    schema.properties === undefined && schema.$ref === undefined
      ? { type: "object", properties: {}, ...schema }
      : schema
  )
}

/** A result for something that went wrong in a tool's own code. Its details may hold secrets, so they go to the log. */
export const crashed = (name: string, cause: Cause.Cause<unknown>): Effect.Effect<PathResult> =>
  Effect.as(Effect.logError(`The tool "${name}" failed unexpectedly.${adviceOn(cause)}`, cause), {
    status: "error",
    content: `The tool "${name}" failed unexpectedly.`,
    error: Cause.squash(cause)
  })

/** A failure with nothing but a tag and a message reads better as that message than as JSON. */
const isOnlyWords = (failure: unknown) =>
  Predicate.isObject(failure) &&
  Predicate.isString(failure.message) &&
  Object.keys(failure).every((key) => key === "_tag" || key === "message")

/** What depends on the tool alone is worked out once, however many agents, sessions or runtimes have it. */
const compiled = byIdentity((tool: Tool.Any) => ({
  spec: frozen({ name: tool.name, description: Tool.getDescription(tool), parameters: parametersOf(tool) }),
  validate: validatorOf(tool),
  encodeSuccess: encoderOf(tool.successSchema),
  encodeFailure: encoderOf(tool.failureSchema)
}))

/** It throws for a tool whose parameters have no JSON Schema. */
export const mountTool = (tool: Tool.Any, handler: Handler): MountedTool => {
  const { spec, validate, encodeSuccess, encodeFailure } = compiled(tool)

  const succeeded = (value: unknown, parts = tool.toModelOutput?.(value)): Effect.Effect<PathResult> =>
    parts === undefined
      ? Effect.map(Effect.orDie(encodeSuccess(value)), (encoded) => ({ status: "ok", content: toContent(encoded) }))
      : Effect.succeed({ status: "ok", content: parts.map(toPart) })

  const failed = (error: unknown): Effect.Effect<PathResult> =>
    Effect.match(encodeFailure(error), {
      onSuccess: (encoded) =>
        Predicate.isError(encoded) || isOnlyWords(encoded) ? describe(encoded) : toContent(encoded),
      onFailure: () => describe(error)
    }).pipe(Effect.map((content) => ({ status: "error", content, error })))

  const run: MountedTool["run"] = (toolCallId, args, onProgress) => {
    let parts: ReadonlyArray<Prompt.ToolModelOutputPart> | undefined
    const context: Parameters<Handler>[1] = {
      toolCallId,
      preliminary: (value) => (onProgress ? Effect.flatMap(succeeded(value), onProgress) : Effect.void),
      modelOutput: (given) => Effect.sync(() => void (parts = given))
    }
    // The arguments have been through this tool's own validator.
    return answer(() => handler(args as never, context)).pipe(
      Effect.matchEffect({
        onSuccess: (value) => succeeded(value, parts),
        onFailure: (error) => (error instanceof AbortTurn ? Effect.fail(error) : failed(error))
      }),
      Effect.catchCause((cause) => {
        const error = Cause.squash(cause)
        if (error === SUSPENDED) return Effect.succeed<PathResult>({ status: "waiting", content: "" })
        return error instanceof AbortTurn ? Effect.fail(error) : crashed(tool.name, cause)
      })
    )
  }

  return {
    tool,
    spec,
    isRepeatable: [
      Context.get(tool.annotations, Tool.Readonly),
      Context.get(tool.annotations, Tool.Idempotent)
    ].includes(true),
    isReadOnly: Context.get(tool.annotations, Tool.Readonly) === true,
    isQuestion: Context.get(tool.annotations, Question),
    isPinned: Context.get(tool.annotations, Pinned),
    touches: Context.get(tool.annotations, Touches),
    precheck: (args) =>
      // It runs among its plugin's services, as the handler does.
      answer(() => Context.get(tool.annotations, Precheck)?.(args as never) as Answer<unknown>).pipe(
        Effect.matchEffect({ onSuccess: () => Effect.undefined, onFailure: failed }),
        Effect.catchCause((cause) => crashed(tool.name, cause))
      ),
    validate,
    run
  }
}
