import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import * as Tool from "effect/ai/Tool"
import { Plugin, Surfaces } from "../../plugin/index.ts"
import { Environment } from "../../stage/index.ts"
import { TapeStore } from "../../tape/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { expandHome } from "../paths.ts"
import { WorkspaceEdit } from "../permissions/plugin.ts"
import type { Edits, Write } from "./change.ts"
import {
  LARGEST_IMAGE,
  LARGEST_TEXT,
  LONGEST_PATTERN,
  MEBI,
  MOST_CONTEXT,
  MOST_EDITS,
  PAGE_BYTES,
  PAGE_ENTRIES,
  PAGE_LINES,
  PAGE_MATCHES,
  SEARCH_SECONDS
} from "./limits.ts"
import { list } from "./list.ts"
import { questionAbout } from "./outside.ts"
import { needsApproval } from "./sensitive.ts"
import { SEEN, Workspace } from "./Workspace.ts"
import { configured, strictTool } from "../strictTool.ts"
import { Precheck, type ToolAction, Touches, Verdict } from "../../agent/index.ts"

const Paths = Schema.Array(Schema.NonEmptyString)
const Config = Plugin.config(
  Schema.Struct({ roots: Paths, sensitive: Paths, overwrite: Schema.Literals(["any", "read"]) })
)

const reader = Effect.promise(() => import("./read.ts"))
const searching = Effect.promise(() => import("./search.ts"))
const changing = Effect.promise(() => import("./change.ts"))

const text = (description: string) => Schema.String.annotate({ description })
const toggle = (description: string) => Schema.optional(Schema.Boolean.annotate({ description }))
const pattern = (description: string) => text(description).check(Schema.isMaxLength(LONGEST_PATTERN))
const count = (description: string) =>
  Schema.optional(Schema.Int.annotate({ description }).check(Schema.isGreaterThanOrEqualTo(1)))

/** A `~` is expanded as the arguments are decoded, so guards, a person and the tape all see the whole path. */
const pathText = (description: string) =>
  text(description).pipe(
    Schema.decode({ decode: SchemaGetter.transform(expandHome), encode: SchemaGetter.passthrough() })
  )

const file = pathText("Relative to the workspace.")
const start = Schema.optional(pathText("Relative to the workspace, which is the default."))
const ignored = toggle("Include the files that Git ignores.")

/** Marks the tools here, whose `path` the workspace resolves. */
const HasPath = Context.Reference<boolean>("effect-capstan/fs/HasPath", { defaultValue: () => false })

const local = Context.make(Tool.OpenWorld, false).pipe(Context.add(Touches, "workspace"), Context.add(HasPath, true))
const reading = local.pipe(Context.add(Tool.Readonly, true), Context.add(Tool.Destructive, false))
const editing = Context.add(local, WorkspaceEdit, true)

const Read = strictTool("fs.read", {
  description:
    `Read a UTF-8 text file, or see a PNG, JPEG, GIF or WebP image of up to ${LARGEST_IMAGE / 1e6} MB. A page has at most ` +
    `${PAGE_LINES} lines and ${PAGE_BYTES / 1024} KiB: a note at the end says how to go on.`,
  parameters: Schema.Struct({
    path: file,
    offset: count("The first line to read, counting from 1."),
    limit: count(`How many lines to read, at most ${PAGE_LINES}.`)
  }),
  success: Schema.String
}).annotateMerge(reading)

const List = strictTool("fs.list", {
  description: `List a directory, by name, ${PAGE_ENTRIES} entries at a time. Directories end in / and symbolic links in @.`,
  parameters: Schema.Struct({
    path: start,
    offset: count("The first entry to list, counting from 1."),
    limit: count(`How many entries to list, at most ${PAGE_ENTRIES}.`)
  }),
  success: Schema.String
}).annotateMerge(reading)

const Glob = strictTool("fs.glob", {
  description: `Find up to ${PAGE_ENTRIES} files by name. It stops after ${SEARCH_SECONDS} seconds.`,
  parameters: Schema.Struct({
    pattern: pattern("Such as src/**/*.{ts,js}. It starts from path."),
    path: start,
    ignored
  }),
  success: Schema.String
}).annotateMerge(reading)

const Grep = strictTool("fs.grep", {
  description:
    `Find up to ${PAGE_MATCHES} lines that match, in a file or under a directory. Each is given as path:line:text, cut to ` +
    `300 characters. It skips binary files and those over ${LARGEST_TEXT / MEBI} MiB, and stops after ${SEARCH_SECONDS} seconds.`,
  parameters: Schema.Struct({
    pattern: pattern("A JavaScript regular expression, matched against one line at a time."),
    path: start,
    glob: Schema.optional(pattern("Search only these files, such as *.ts, src/** or !*.md.")),
    ignoreCase: toggle("Disregard letter case."),
    context: Schema.optional(
      Schema.Int.annotate({
        description: "How many lines to show before and after each match, as path-line-text."
      }).check(Schema.isBetween({ minimum: 0, maximum: MOST_CONTEXT }))
    ),
    ignored
  }),
  success: Schema.String
}).annotateMerge(reading)

/** A check looks at the file, which outside the workspace it may not do before a person has agreed. */
const precheck = (name: "checkWrite" | "checkEdit") => (request: Write & Edits) =>
  Effect.flatMap(
    Workspace.use(({ toAskAbout }) => toAskAbout(request.path)),
    (real) => (real === undefined ? Effect.flatMap(changing, (checks) => checks[name](request)) : Effect.void)
  )

const writeTool = ({ overwrite }: typeof Config.Service) =>
  strictTool("fs.write", {
    description:
      "Create a file, with any missing directories, or replace all of one. To change a part, use fs_edit." +
      (overwrite === "read" ? " To replace a file, you must have read it with fs_read since it last changed." : ""),
    parameters: Schema.Struct({ path: file, content: Schema.String }),
    needsApproval,
    success: Schema.String
  })
    .annotateMerge(editing)
    .annotate(Precheck, precheck("checkWrite"))

const oldText = text("The exact text to replace. It must occur only once.").check(Schema.isMinLength(1))
const all = toggle("Replace it wherever it occurs.")

const Edit = strictTool("fs.edit", {
  description:
    `Replace text in a UTF-8 file of up to ${LARGEST_TEXT / MEBI} MiB, and get the diff. Give oldText and newText, or up to ` +
    `${MOST_EDITS} edits. Each edit is made to what the one before it left, and if one fails, none is made.`,
  parameters: Schema.Struct({
    path: file,
    oldText: Schema.optional(oldText),
    newText: Schema.optional(Schema.String),
    all,
    edits: Schema.optional(
      Schema.Array(Schema.Struct({ oldText, newText: Schema.String, all })).check(Schema.isMaxLength(MOST_EDITS))
    )
  }),
  needsApproval,
  success: Schema.String
})
  .annotateMerge(editing)
  .annotate(Precheck, precheck("checkEdit"))

const plugin = Plugin.make("fs")
  .requires(Environment)
  .requires(TapeStore)
  .config(Config, { roots: [], sensitive: [], overwrite: "any" })
  .sidecar(SEEN)
  .use(Layer.unwrap(Config.useSync(Workspace.layer)))
  .tool(Read, (request, context) => Effect.flatMap(reader, ({ read }) => read(request, context)))
  .tool(List, list)
  .tool(Glob, (request) => Effect.flatMap(searching, ({ glob }) => glob(request)))
  .tool(Grep, (request) => Effect.flatMap(searching, ({ grep }) => grep(request)))
  .contribute(
    Surfaces.tool,
    "fs.write",
    configured(Config, writeTool, (request, { toolCallId }) =>
      Effect.flatMap(changing, ({ write }) => write(request, toolCallId))
    )
  )
  .tool(Edit, (request, { toolCallId }) => Effect.flatMap(changing, ({ edit }) => edit(request, toolCallId)))

/**
 * A plugin whose tools read, search and change the files of the `Environment`'s workspace, and of its config's `roots`.
 * No path leads out of those, not even through a symbolic link.
 */
export const fs: BuiltIn = plugin

const askAboutOutside = Effect.fnUntraced(function* ({ arguments: { path }, tool }: ToolAction) {
  if (typeof path !== "string" || !Context.get(tool.annotations, HasPath)) return Verdict.allow
  const real = yield* (yield* Workspace).toAskAbout(path)
  if (real === undefined) return Verdict.allow
  const isSearch = tool.name === Glob.name || tool.name === Grep.name
  return Verdict.ask(`${questionAbout(real)}${isSearch ? " The search takes in all that is under it." : ""}`)
})

/** The same for a host that provides `Outside`: a path that leads out becomes a question. */
export const fsAsking: BuiltIn = plugin.guard("outside", askAboutOutside)
