import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { Plugin } from "../../plugin/index.ts"
import { Turn } from "../../stage/index.ts"
import { type Entry, Tapes, TapeStore } from "../../tape/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { strictTool } from "../strictTool.ts"

const Config = Plugin.config(Schema.Struct({ search: Schema.Literals(["session", "namespace"]) }))

const Search = strictTool("tape.search", {
  description:
    "Search earlier messages and summaries, including those no longer in context. You get up to 100, the latest first.",
  parameters: Schema.Struct({
    query: Schema.String.annotate({ description: "Whole words, which must all be there. There are no operators." }),
    limit: Schema.optional(
      Schema.Int.annotate({ description: "The default is 10." }).check(Schema.isBetween({ minimum: 1, maximum: 100 }))
    )
  }),
  success: Schema.String
})
  .annotate(Tool.Readonly, true)
  .annotate(Tool.Destructive, false)
  .annotate(Tool.OpenWorld, false)

const Handoff = strictTool("tape.handoff", {
  description:
    "Start a new phase of work with a short context. Only the summary, the state and the current request stay in view.",
  parameters: Schema.Struct({
    name: Schema.NonEmptyString.annotate({ description: "A name for the phase." }),
    summary: Schema.NonEmptyString.annotate({ description: "All that is needed to carry on." }),
    state: Schema.optional(Schema.JsonObject.annotate({ description: "Exact values to keep." }))
  }),
  success: Schema.String
})
  .annotate(Tool.Idempotent, true)
  .annotate(Tool.Destructive, false)
  .annotate(Tool.OpenWorld, false)

const lineOf = ({ session, entry, snippet }: Tapes.Hit) =>
  JSON.stringify({
    session,
    position: entry.position,
    from: entry.kind === "anchor" ? "summary" : entry.message.role,
    snippet
  })

const isNoEarlierSearch = (entry: Tapes.Hit["entry"]) =>
  entry.kind === "anchor" || entry.message.role !== "tool" || entry.message.name !== Search.name

const isPrompt = (entry: Entry) => entry.kind === "message" && entry.message.role === "user" && !entry.source

const search = Effect.fnUntraced(function* ({ query, limit = 10 }: Tool.Parameters<typeof Search>) {
  const { namespace, session, tape } = yield* Turn
  const only = (yield* Config).search === "session" ? session : undefined
  // The prompt most likely has the query's words, and the model has it in view.
  const prompt = tape.entries.findLast(isPrompt)?.position
  const filter = (entry: Tapes.Hit["entry"], where: string) =>
    isNoEarlierSearch(entry) && (where !== session || entry.position !== prompt)
  const hits = yield* Tapes.search(query, { namespace, session: only, limit, filter })
  return hits.map(lineOf).join("\n") || "Nothing has all of those words."
})

const handoff = ({ name, summary, state }: Tool.Parameters<typeof Handoff>) =>
  Turn.use(({ tape }) => Effect.as(tape.append({ kind: "anchor", name, summary, state }), "Handed off. Carry on."))

/**
 * A plugin with the tools `tape.search` and `tape.handoff`. With the config `search: "namespace"`, a search covers the
 * other sessions too.
 */
export const tapes: BuiltIn = Plugin.make("tapes")
  .config(Config, { search: "session" })
  .requires(TapeStore)
  .tool(Search, search)
  .tool(Handoff, handoff)
