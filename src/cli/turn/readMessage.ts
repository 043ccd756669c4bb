import * as CliError from "effect/cli/CliError"
import * as Effect from "effect/Effect"
import * as Stdio from "effect/Stdio"
import * as Stream from "effect/Stream"
import { isUtf8 } from "node:buffer"
import { fstatSync } from "node:fs"
import { describe, InvalidInput } from "../../core/Errors.ts"
import type { Part } from "../../core/Message.ts"

const LARGEST_MIB = 16

const attaching = Effect.promise(() => import("./attach.ts"))

const refuse = (message: string) => new InvalidInput({ message })

export const standardInput = Effect.gen(function* () {
  const { stdin, stdinIsTerminal } = yield* Stdio.Stdio
  if (yield* stdinIsTerminal) return ""
  let size = 0
  const pieces = yield* stdin.pipe(
    Stream.takeUntil((piece) => (size += piece.length) > LARGEST_MIB * 2 ** 20),
    Stream.runCollect,
    Effect.mapError((error) => refuse(`Cannot read standard input: ${describe(error.cause ?? error)}`))
  )
  if (size > LARGEST_MIB * 2 ** 20) return yield* refuse(`Standard input is over the limit of ${LARGEST_MIB} MiB.`)
  const bytes = Buffer.concat(pieces)
  if (!isUtf8(bytes) || bytes.includes(0)) return yield* refuse("Standard input is not UTF-8 text.")
  return new TextDecoder().decode(bytes).trimEnd()
})

/** What `run` was given to say. */
export interface Given {
  readonly message: string | undefined
  /** A second argument, which asks for standard input. */
  readonly dash: string | undefined
  readonly files: ReadonlyArray<string>
}

/** A socket does not count: a Node program gives one to each child, whether or not it has anything to send. */
const hasPipedInput = () => {
  const input = fstatSync(0)
  return input.isFIFO() || (input.isFile() && input.size > 0)
}

const readText = Effect.fnUntraced(function* ({ dash, message }: Given) {
  if (message === undefined) return yield* standardInput
  if (dash === undefined) {
    if (hasPipedInput())
      yield* Effect.logWarning('Standard input was NOT READ. To add it, put - after the message: capstan run "..." -')
    return message
  }
  // A message that starts with "- " has been moved to the end, so that it is not taken for flags.
  const said = dash === "-" ? message : message === "-" ? dash : undefined
  if (said === undefined) {
    const errors = [new CliError.UnexpectedArgument({ arguments: [dash] })]
    return yield* new CliError.ShowHelp({ commandPath: ["capstan", "run"], errors })
  }
  const input = yield* standardInput
  if (input === "") yield* Effect.logWarning("Nothing was piped to standard input, so - adds nothing to the message.")
  return [said, input].filter(Boolean).join("\n\n")
})

/** The message on the command line, standard input or both, and then the files. */
export const readMessage = Effect.fnUntraced(function* (given: Given, workspace: string) {
  const attached = yield* Effect.forEach(given.files, (path) =>
    Effect.flatMap(attaching, ({ attach }) => attach(path, workspace, process.cwd()))
  )
  const text = yield* readText(given)
  const said: Array<Part> = text.trim() === "" ? [] : [{ type: "text", text }]
  if (attached.length > 0) return [...said, ...attached.flat()]
  if (said.length > 0) return text
  return yield* refuse('There is no message. Give one, as in capstan run "Hello", or pipe it to standard input.')
})
