import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { clip, type Content, wireName } from "../../core/index.ts"
import { Plugin, Surfaces } from "../../plugin/index.ts"
import { type ToolResult, Turn } from "../../stage/index.ts"
import { atLeast } from "../atLeast.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { keepText } from "../keepText.ts"
import { configured, strictTool } from "../strictTool.ts"

const NAME = "spill"

const Config = Plugin.config(
  Schema.Struct({ threshold: atLeast(100), preview: atLeast(0) }).check(
    Schema.makeFilter(({ threshold, preview }) => preview < threshold || "preview must be less than threshold")
  )
)

class SpillError extends Schema.TaggedError<SpillError>()("SpillError", { message: Schema.String }) {}

const READ = "spill.read"

const readTool = ({ threshold }: typeof Config.Service) =>
  strictTool(READ, {
    description: `Read up to ${threshold} characters of a tool result that was too long to show. A note at the end says how to go on.`,
    parameters: Schema.Struct({
      handle: Schema.String.annotate({ description: "From the note on the shortened result." }),
      offset: Schema.optional(atLeast(0).annotate({ description: "How many characters to skip." }))
    }),
    success: Schema.String,
    failure: SpillError
  })
    .annotate(Tool.Readonly, true)
    .annotate(Tool.Destructive, false)
    .annotate(Tool.OpenWorld, false)

/** As much of the text from `start` as fits, and then how to get the rest. */
const pageOf = (handle: string, text: string, start: number, size: number) => {
  const page = clip(text.slice(start), size)
  const offset = start + page.length
  if (offset === text.length) return page
  const call = `${wireName(READ)} ${JSON.stringify({ handle, offset })}`
  return `${page}\n\n[${text.length - offset} more of ${text.length} characters. Read on with ${call}]`
}

const textIn = (content: Content) =>
  typeof content === "string" ? content : content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n")

const shorten = Effect.fnUntraced(function* (result: ToolResult, call: { name: string; isFromCode?: boolean }) {
  const { threshold, preview } = yield* Config
  const { status, content } = result
  const text = textIn(content)
  if (text.length <= threshold || call.name === READ || call.isFromCode) return result
  const id = yield* keepText(NAME, text)
  const shown = pageOf(id, text, 0, preview)
  const media = typeof content === "string" ? [] : content.filter((part) => part.type !== "text")
  return { status, content: media.length === 0 ? shown : [{ type: "text", text: shown } as const, ...media] }
})

const read = Effect.fnUntraced(function* ({ handle, offset = 0 }: Tool.Parameters<ReturnType<typeof readTool>>) {
  const text = (yield* (yield* Turn).tape.sidecar(NAME).get(handle))?.data
  if (typeof text !== "string")
    return yield* new SpillError({ message: "This session has no result with that handle." })
  if (offset >= text.length) {
    return yield* new SpillError({ message: `The result has ${text.length} characters, so none is at ${offset}.` })
  }
  const isInsidePair = (text.codePointAt(offset - 1) ?? 0) > 0xffff
  return pageOf(handle, text, isInsidePair ? offset - 1 : offset, (yield* Config).threshold)
})

/**
 * A plugin that moves each tool result of more than `threshold` characters to a sidecar. The model gets the first
 * `preview` characters, and the tool `spill.read` for the rest. It is the last result transform, so it keeps nothing
 * that another removes.
 */
export const spill: BuiltIn = Plugin.make(NAME)
  .config(Config, { threshold: 80_000, preview: 2000 })
  .sidecar(NAME)
  .toolResultTransform(NAME, shorten, { priority: Number.MAX_SAFE_INTEGER })
  .contribute(Surfaces.tool, READ, configured(Config, readTool, read))
