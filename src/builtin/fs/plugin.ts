import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { list, PAGE_ENTRIES } from "./list.ts"
import { PAGE_LINES, read } from "./read.ts"
import { FileError, Workspace } from "./Workspace.ts"

const Config = Plugin.config(Schema.Struct({ root: Schema.NonEmptyString }))

const count = (description: string) =>
  Schema.optional(Schema.Int.annotate({ description }).check(Schema.isGreaterThanOrEqualTo(1)))

const Read = Tool.make("fs.read", {
  description: "Read a text file in the workspace. A long file comes in pages: a note at the end says how to go on.",
  parameters: Schema.Struct({
    path: Schema.String.annotate({ description: "Relative to the workspace." }),
    offset: count("The first line to read, counting from 1."),
    limit: count(`How many lines to read, at most ${PAGE_LINES}.`)
  }),
  success: Schema.String,
  failure: FileError
})
  .annotate(Tool.Readonly, true)
  .annotate(Tool.Destructive, false)
  .annotate(Tool.OpenWorld, false)

const List = Tool.make("fs.list", {
  description: "List a directory in the workspace, by name. Directories end in / and symbolic links in @.",
  parameters: Schema.Struct({
    path: Schema.optional(Schema.String.annotate({ description: "Relative to the workspace, which is the default." })),
    offset: count("The first entry to list, counting from 1."),
    limit: count(`How many entries to list, at most ${PAGE_ENTRIES}.`)
  }),
  success: Schema.String,
  failure: FileError
})
  .annotate(Tool.Readonly, true)
  .annotate(Tool.Destructive, false)
  .annotate(Tool.OpenWorld, false)

/**
 * The tools `fs.read` and `fs.list`. Its config's `root`, by default `"."`, is a directory that must exist. No path
 * leads out of it, not even through a symbolic link.
 */
export const fs: BuiltIn = Plugin.make("fs")
  .config(Config, { root: "." })
  .use(Layer.unwrap(Config.useSync(({ root }) => Workspace.layer(root))))
  .tool(Read, read)
  .tool(List, list)
