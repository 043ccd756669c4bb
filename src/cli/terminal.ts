/** The edge around the process's standard output and error. */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Logger from "effect/Logger"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import { describe, hasCode } from "../core/Errors.ts"
import { oneLine, printable } from "./render/text.ts"

/** Standard output takes no more. `isClosed`: its reader has left, as `head` does. */
export class OutputError extends Data.TaggedError("OutputError")<{
  readonly message: string
  readonly isClosed: boolean
}> {}

/** Writes to standard output, and waits until it has been taken. */
export const print = (text: string) =>
  Effect.callback<void, OutputError>((resume) => {
    process.stdout.write(text, (error) => {
      if (!error) return resume(Effect.void)
      const isClosed = hasCode(error, "EPIPE")
      resume(Effect.fail(new OutputError({ message: `Cannot write to standard output: ${error.message}`, isClosed })))
    })
  })

/** Writes to standard error something that must be read. */
export const tell = (text: string) => Effect.sync(() => void process.stderr.write(text))

/** Writes to standard error, faintly if that is a terminal with colours. */
export const aside = (text: string) =>
  Effect.sync(() => {
    process.stderr.write(
      text !== "" && process.stderr.isTTY && process.stderr.hasColors() ? `\x1b[2m${text}\x1b[22m` : text
    )
  })

/** Keeps back all output but a question's own until it is answered, so that nothing comes between it and its call. */
export const holdingOutput = <A>(asking: Effect.Effect<A>, question: string) =>
  Effect.acquireUseRelease(
    Effect.sync(() => {
      const held: Array<() => unknown> = []
      const restores = [process.stdout, process.stderr].map((stream) => {
        const { write } = stream
        stream.write = (...given: [text: unknown, ...rest: ReadonlyArray<unknown>]) => {
          const send = () => Reflect.apply(write, stream, given)
          if (Predicate.isString(given[0]) && given[0].startsWith(question)) send()
          else held.push(send)
          return true
        }
        return () => (stream.write = write)
      })
      return () => [...restores, ...held].forEach((each) => each())
    }),
    () => asking,
    (release) => Effect.sync(release)
  )

/** Says one line on standard error, in the command's name. */
export const complain = (message: string) => void process.stderr.write(`capstan: ${oneLine(message)}\n`)

/** A failed write is reported by `print`. Unheard, the stream's own event would end the process with a stack trace. */
export const claimStreams = Effect.sync(() => {
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {})
})

/** Keeps what plugins log with `console` out of the answer, until the process ends. */
export const divertConsole = Effect.sync(() => {
  const { debug, info, log } = console
  console.log = console.info = console.debug = console.error
  return { debug, info, log }
})

/** The same, for a while: a plugin's own command prints with `console`. */
export const withConsoleDiverted = <A, E, R>(work: Effect.Effect<A, E, R>) =>
  Effect.acquireUseRelease(
    divertConsole,
    () => work,
    (before) => Effect.sync(() => Object.assign(console, before))
  )

/** The runtime advises a programmer. Someone at a terminal has no list of plugins to add to. */
const forTerminal = (text: string) =>
  text.replace(
    /^(No agent activates plugin "(.*?)", .*) Add it to an agent's plugins\.$/s,
    (_, problem: string, name: string) =>
      `${problem} Name it with --plugin, or put activate = ${JSON.stringify([name])} in config.toml.`
  )

/** What a log says, with no stack. */
export const logText = ({ cause, message }: Logger.Options<unknown>) => {
  const words = [message].flat().map((part) => (Predicate.isString(part) ? forTerminal(part) : Formatter.format(part)))
  return [...words, ...(cause.reasons.length > 0 ? [describe(Cause.squash(cause))] : [])].join(" ")
}

/** Logs go to standard error, a line each. Stacks are for `--log-level debug`. */
export const logger = Logger.make((log) => {
  const { cause, fiber, logLevel } = log
  complain(`${logLevel.toLowerCase()}: ${logText(log)}`)
  if (cause.reasons.length > 0 && ["All", "Trace", "Debug"].includes(fiber.getRef(References.MinimumLogLevel))) {
    process.stderr.write(`${printable(Cause.pretty(cause))}\n`)
  }
})
