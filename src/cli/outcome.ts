/** How a command ends: a line on standard error for each problem, and an exit status. */
import * as Cause from "effect/Cause"
import * as CliError from "effect/cli/CliError"
import * as CliOutput from "effect/cli/CliOutput"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Runtime from "effect/Runtime"
import { errorJson, PluginError } from "../core/Errors.ts"
import { isNear } from "../core/text/nearest.ts"
import { Waiting } from "../core/TurnResult.ts"
import { complain, OutputError } from "./terminal.ts"

const Status = { done: 0, failed: 1, usage: 2, waiting: 3, interrupted: 130 }

/** Bad usage is told in one line, by `teardown`, and not with the whole help. */
export const presenter: CliOutput.Presenter = {
  present: (event) => (event._tag === "InvalidInvocation" ? Effect.void : CliOutput.defaultPresenter.present(event))
}

const bare = (name: string) => name.replace(/^-+/, "")

/** The parser suggests whatever is two edits away, which for a short name is nearly anything. */
const nearTo = (error: CliError.CliError) => {
  if (error._tag !== "UnrecognizedOption" && error._tag !== "UnknownSubcommand") return []
  const given = error._tag === "UnrecognizedOption" ? error.option : error.subcommand
  return error.suggestions.filter((name) => isNear(bare(given), bare(name)))
}

const usageProblem = (error: CliError.CliError) => {
  // A misplaced address may hold a password.
  const [problem] = error.message.replace(/:\/\/[^\s"]*[@?][^\s"]*/g, "://***").split(/\s+Did you mean this\?\s+/)
  const near = nearTo(error)
  const advice =
    near.length > 0
      ? ` Did you mean ${near.join(" or ")}?`
      : error._tag === "UnexpectedArgument"
        ? " Put quotes around words that belong together."
        : ""
  return `${problem?.replace(/\.$/, "")}.${advice}`
}

const judge = (cause: Cause.Cause<unknown>): { readonly status: number; readonly message?: string } => {
  if (Cause.hasInterruptsOnly(cause)) return { status: Status.interrupted }
  const error = Cause.squash(cause)
  if (error instanceof OutputError && error.isClosed) return { status: Status.done }
  if (error instanceof Waiting) return { status: Status.waiting, message: error.message }
  if (error instanceof CliError.ShowHelp) {
    const [first] = error.errors
    if (first === undefined) return { status: Status.done }
    return { status: Status.usage, message: `${usageProblem(first)} See "${error.commandPath.join(" ")} --help".` }
  }
  const { kind, message } = errorJson(error)
  const isUsage = kind === "config" || kind === "invalid_input" || CliError.isCliError(error)
  return {
    status: isUsage ? Status.usage : Status.failed,
    message: message
      .replace("limits.contextTokens", "--context-tokens")
      .replace(/(Raise|Set) maxTokens/, "$1 --max-tokens")
  }
}

/** Says what went wrong, if anything did, and gives the exit status. */
export const conclude = (exit: Exit.Exit<unknown, unknown>) => {
  const { message, status } = Exit.isSuccess(exit) ? { status: Status.done, message: undefined } : judge(exit.cause)
  const isList = Exit.isFailure(exit) && Cause.squash(exit.cause) instanceof PluginError
  if (message !== undefined) for (const line of isList ? message.split(/\n(?=- )/) : [message]) complain(line)
  return status
}

/** Ends the process once its output is flushed, even if a plugin has left a timer running. */
export const teardown: Runtime.Teardown = (exit) => {
  const status = conclude(exit)
  const leave = () => process.stderr.write("", () => process.exit(status))
  // Nobody waits for what `console` prints, and a pipe takes only so much at once. An interrupt waits for no reader.
  if (status === Status.interrupted) leave()
  else process.stdout.write("", leave)
}
