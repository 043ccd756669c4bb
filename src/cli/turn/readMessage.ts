import * as Effect from "effect/Effect"
import * as Stdio from "effect/Stdio"
import * as Stream from "effect/Stream"
import { isUtf8 } from "node:buffer"
import { describe, InvalidInput } from "../../core/Errors.ts"

const LARGEST_MIB = 16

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

/** The message on the command line, or else all of standard input. */
export const readMessage = (given: string | undefined) =>
  Effect.filterOrFail(
    given === undefined ? standardInput : Effect.succeed(given),
    (message) => message.trim() !== "",
    () => refuse('There is no message. Give one, as in capstan run "Hello", or pipe it to standard input.')
  )
