import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { Plugin } from "../../plugin/index.ts"
import { Environment } from "../../stage/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { WorkspaceEdit } from "../permissions/plugin.ts"
import { LONGEST_PATTERN, PAGE_ENTRIES, PAGE_LINES } from "./limits.ts"
import { list } from "./list.ts"
import { needsApproval } from "./sensitive.ts"
import { Workspace } from "./Workspace.ts"
import { strictTool } from "../strictTool.ts"
import { Touches } from "../../agent/index.ts"

const Paths = Schema.Array(Schema.NonEmptyString)
const Config = Plugin.config(Schema.Struct({ roots: Paths, sensitive: Paths }))

const text = (description: string) => Schema.String.annotate({ description })
const toggle = (description: string) => Schema.optional(Schema.Boolean.annotate({ description }))
const pattern = (description: string) => text(description).check(Schema.isMaxLength(LONGEST_PATTERN))
const count = (description: string) =>
  Schema.optional(Schema.Int.annotate({ description }).check(Schema.isGreaterThanOrEqualTo(1)))

const file = text("Relative to the workspace.")
const start = Schema.optional(text("Relative to the workspace, which is the default."))
const ignored = toggle("Include the files that Git ignores.")

const local = Context.make(Tool.OpenWorld, false).pipe(Context.add(Touches, "workspace"))
const reading = local.pipe(Context.add(Tool.Readonly, true), Context.add(Tool.Destructive, false))
const editing = Context.add(local, WorkspaceEdit, true)

const Read = strictTool("fs.read", {
  description: "Read a text file or see an image. A long file comes in pages: a note at the end says how to go on.",
  parameters: Schema.Struct({
    path: file,
    offset: count("The first line to read, counting from 1."),
    limit: count(`How many lines to read, at most ${PAGE_LINES}.`)
  }),
  success: Schema.String
}).annotateMerge(reading)

const List = strictTool("fs.list", {
  description: "List a directory, by name. Directories end in / and symbolic links in @.",
  parameters: Schema.Struct({
    path: start,
    offset: count("The first entry to list, counting from 1."),
    limit: count(`How many entries to list, at most ${PAGE_ENTRIES}.`)
  }),
  success: Schema.String
}).annotateMerge(reading)

const Glob = strictTool("fs.glob", {
  description: "Find files by name.",
  parameters: Schema.Struct({
    pattern: pattern("Such as src/**/*.{ts,js}. It starts from path."),
    path: start,
    ignored
  }),
  success: Schema.String
}).annotateMerge(reading)

const Grep = strictTool("fs.grep", {
  description: "Find the lines that match, in a file or under a directory. Each is given as path:line:text.",
  parameters: Schema.Struct({
    pattern: pattern("A JavaScript regular expression, matched against one line at a time."),
    path: start,
    glob: Schema.optional(pattern("Search only these files, such as *.ts, src/** or !*.md.")),
    ignoreCase: toggle("Disregard letter case."),
    ignored
  }),
  success: Schema.String
}).annotateMerge(reading)

const Write = strictTool("fs.write", {
  description: "Create a file, with any missing directories, or replace all of one. To change a part, use fs.edit.",
  parameters: Schema.Struct({ path: file, content: Schema.String }),
  needsApproval,
  success: Schema.String
}).annotateMerge(editing)

const Edit = strictTool("fs.edit", {
  description: "Replace text in a file, and get the diff.",
  parameters: Schema.Struct({
    path: file,
    oldText: text("The exact text to replace. It must occur only once.").check(Schema.isMinLength(1)),
    newText: Schema.String,
    all: toggle("Replace it wherever it occurs.")
  }),
  needsApproval,
  success: Schema.String
}).annotateMerge(editing)

const reader = Effect.promise(() => import("./read.ts"))
const searching = Effect.promise(() => import("./search.ts"))
const changing = Effect.promise(() => import("./change.ts"))

/**
 * Tools that read, search and change the files of the `Environment`'s workspace, and of its config's `roots`. No path
 * leads out of those, not even through a symbolic link.
 */
export const fs: BuiltIn = Plugin.make("fs")
  .requires(Environment)
  .config(Config, { roots: [], sensitive: [] })
  .use(Layer.unwrap(Config.useSync(Workspace.layer)))
  .tool(Read, (request, context) => Effect.flatMap(reader, ({ read }) => read(request, context)))
  .tool(List, list)
  .tool(Glob, (request) => Effect.flatMap(searching, ({ glob }) => glob(request)))
  .tool(Grep, (request) => Effect.flatMap(searching, ({ grep }) => grep(request)))
  .tool(Write, (request) => Effect.flatMap(changing, ({ write }) => write(request)))
  .tool(Edit, (request) => Effect.flatMap(changing, ({ edit }) => edit(request)))
