import * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import type { ExitStatus } from "effect/process/ChildProcessSpawner"
import * as Schema from "effect/Schema"
import { backgroundReporter } from "../../channel/index.ts"
import { clip } from "../../core/index.ts"
import { Plugin, Surfaces } from "../../plugin/index.ts"
import { Environment, ToolCall } from "../../stage/index.ts"
import { atLeast } from "../atLeast.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { Coverage } from "../permissions/Coverage.ts"
import { type Job, Jobs, MOST_RUNNING } from "./Jobs.ts"
import { jobsCommand } from "./jobsCommand.ts"
import { MOST_HELD, Output } from "./Output.ts"
import { LONGEST_LINE } from "./relay.ts"
import { isSaved, readSaved, SAVED, shorten } from "./saved.ts"
import { notingSecrets } from "./secrets.ts"
import { ShellError } from "./ShellError.ts"
import { variablesFor } from "./variables.ts"
import { configured, strictTool } from "../strictTool.ts"
import { DataFlow, Touches } from "../../agent/index.ts"
import { secretFileIn } from "../secretFiles.ts"

const starter = Effect.promise(() => import("./start.ts"))
const matcher = Effect.promise(() => import("./patterns.ts"))

const Seconds = Schema.Finite.check(Schema.isGreaterThan(0), Schema.isLessThanOrEqualTo(3600))

const Config = Plugin.config(
  Schema.Struct({
    timeout: Seconds,
    characters: Schema.Int.check(Schema.isGreaterThanOrEqualTo(100)),
    inherit: Schema.Array(Schema.String)
  })
)

type Config = typeof Config.Service

const runTool = ({ characters, timeout }: Config) =>
  strictTool("shell.run", {
    description:
      `Run a command line of up to ${LONGEST_LINE} bytes with bash, in the workspace, and get its output and errors. Each call ` +
      "has a new shell, and no input or terminal, so no editor, pager or prompt opens. " +
      `It is stopped after ${timeout} seconds, unless you give a timeout. Of output over ${characters} characters you get ` +
      `the start and the end, and shell_output gives the rest, up to ${MOST_HELD}. Whatever it leaves running is stopped ` +
      `when it exits, so start a server with background, not with &. At most ${MOST_RUNNING} jobs run at once.`,
    parameters: Schema.Struct({
      command: Schema.NonEmptyString,
      timeout: Schema.optional(
        Seconds.annotate({ description: "In seconds, up to 3600. A background job has none by default." })
      ),
      background: Schema.optional(Schema.Boolean.annotate({ description: "Answer at once, with a job's id." }))
    }),
    success: Schema.String
  })
    .annotate(Touches, "workspace")
    .annotate(DataFlow.Declared, ({ command }) => ({ sends: true, readsPrivate: secretFileIn(String(command)) }))
    .annotate(Coverage, (patterns, { command }) => Effect.map(matcher, ({ gapIn }) => gapIn(patterns, String(command))))

const readTool = ({ characters }: Config) =>
  strictTool("shell.output", {
    description:
      "Get what a background job has written since you last looked, and whether it has ended. Or read what a note " +
      `says was left out of a long output. It gives up to ${characters} characters at a time.`,
    parameters: Schema.Struct({
      job: Schema.String.annotate({ description: "A job's id, or the one in such a note." }),
      offset: Schema.optional(atLeast(0).annotate({ description: "With a note's id, how many characters to skip." })),
      wait: Schema.optional(
        Schema.Finite.annotate({ description: "First wait up to this many seconds for it to end." }).check(
          Schema.isBetween({ minimum: 0, maximum: 3600 })
        )
      )
    }),
    success: Schema.String
  })
    .annotate(Tool.Readonly, true)
    .annotate(Tool.Destructive, false)
    .annotate(Tool.OpenWorld, false)

const Kill = strictTool("shell.kill", {
  description: "Stop a background job and all that it started, and get the rest of its output.",
  parameters: Schema.Struct({ job: Schema.String }),
  success: Schema.String
})
  .annotate(Tool.Idempotent, true)
  .annotate(Touches, "workspace")
  .annotate(Tool.OpenWorld, false)

const SUCCESS = "Exit status 0."

const inWords = (status: ExitStatus) =>
  status._tag === "Exited" ? `Exit status ${status.code}.` : `Ended by ${status.signal}.`

const within = (seconds: number | undefined) => (exit: Effect.Effect<ExitStatus, ShellError>) =>
  Effect.timeoutOrElse(Effect.map(exit, inWords), {
    duration: Duration.seconds(seconds ?? Infinity),
    orElse: () => Effect.succeed(`Timed out after ${seconds} s, and was stopped.`)
  })

const report = Effect.fnUntraced(function* (output: Output, note: string) {
  const text = yield* shorten(output.take(), (yield* Config).characters)
  return `${text}${text === "" || text.endsWith("\n") ? "" : "\n"}[${note}]`
})

const run = Effect.fnUntraced(function* (
  { background, command, timeout }: Tool.Parameters<ReturnType<typeof runTool>>,
  { preliminary }: Toolkit.HandlerContext<ReturnType<typeof runTool>>
) {
  const config = yield* Config
  const output = new Output()
  const starting = (yield* starter).start(command, variablesFor(process.env, config.inherit), output)
  if (background) {
    const tell = yield* Effect.orDie(backgroundReporter)
    const onEnd = (id: string, ending: string) =>
      tell(
        `This is not from the user. The job ${id} has ended: ${clip(command, 200)}\n\n${output.recent.trimEnd()}\n[${ending}]`
      )
    const id = yield* (yield* Jobs).add(command, output, Effect.map(starting, within(timeout)), onEnd)
    return `Started the job ${id}.`
  }
  const ending = yield* Effect.forkScoped(output.follow(preliminary)).pipe(
    Effect.andThen(starting),
    Effect.flatMap(within(timeout ?? config.timeout)),
    Effect.scoped,
    Effect.onInterrupt(() => Effect.flatMap(report(output, "Stopped."), ToolCall.ifCancelled))
  )
  const message = yield* report(output, ending)
  return ending === SUCCESS ? message : yield* new ShellError({ message })
})

const stateOf = ({ fiber, output }: Job) => {
  const exit = fiber.pollUnsafe()
  if (exit === undefined) return report(output, "Still running.")
  return report(
    output,
    Option.getOrElse(Exit.getSuccess(exit), () => "Stopped.")
  )
}

const read = Effect.fnUntraced(function* ({
  job: id,
  offset = 0,
  wait = 0
}: Tool.Parameters<ReturnType<typeof readTool>>) {
  if (isSaved(id)) return yield* readSaved(id, offset, (yield* Config).characters)
  const job = yield* (yield* Jobs).get(id)
  if (offset > 0)
    return yield* new ShellError({ message: "A job gives only its new output. Use offset with the id in a note." })
  const waiting = Effect.timeoutOption(Fiber.await(job.fiber), Duration.seconds(wait))
  if (wait > 0)
    yield* Effect.acquireUseRelease(
      Effect.sync(() => job.readers++),
      () => waiting,
      () => Effect.sync(() => job.readers--)
    )
  return yield* stateOf(job)
})

const kill = Effect.fnUntraced(function* ({ job: id }: Tool.Parameters<typeof Kill>) {
  const job = yield* (yield* Jobs).get(id)
  yield* Fiber.interrupt(job.fiber)
  return yield* stateOf(job)
})

/**
 * A plugin with the tools `shell.run`, `shell.output` and `shell.kill`, which run commands in the `Environment`. They
 * ask for no approval: load `permissions` for that.
 *
 * Its config has the default `timeout` in seconds, how many `characters` of output a result may hold, and the variables
 * to `inherit` as they are, although they look secret or name an editor.
 */
export const shell: BuiltIn = Plugin.make("shell")
  .config(Config, { timeout: 120, characters: 30_000, inherit: [] })
  .requires(Environment)
  .use(Jobs.layer)
  .sidecar(SAVED)
  .contribute(
    Surfaces.tool,
    "shell.run",
    configured(Config, runTool, (request, context) => notingSecrets(run(request, context), request.command))
  )
  .contribute(
    Surfaces.tool,
    "shell.output",
    configured(Config, readTool, (request) => notingSecrets(read(request)))
  )
  .tool(Kill, (request) => notingSecrets(kill(request)))
  .contribute(Surfaces.slashCommand, "jobs", jobsCommand, { givesWay: true })
