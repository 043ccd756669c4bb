/** Standard input as lines, for the chat and for the questions that a turn asks. */
import type * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stdio from "effect/Stdio"
import * as Stream from "effect/Stream"
import { describe, InvalidInput } from "../../core/Errors.ts"
import { tell } from "../terminal.ts"

const LONGEST_MIB = 16
const READ_AHEAD = 64

/** What is typed this soon after a question was not typed in answer to it. */
export const GRACE_MILLIS = 500

const refuse = (message: string) => new InvalidInput({ message })

const standardInput = Stream.unwrap(
  Stdio.Stdio.useSync(({ stdin }) => {
    const decoder = new TextDecoder("utf-8", { fatal: true })
    let unended = 0
    const decode = (piece: Uint8Array) => {
      unended = piece.includes(0x0a) ? piece.length - piece.lastIndexOf(0x0a) : unended + piece.length
      if (unended > LONGEST_MIB * 2 ** 20) return Effect.fail(refuse(`A line is over the limit of ${LONGEST_MIB} MiB.`))
      return Effect.try({
        try: () => decoder.decode(piece, { stream: true }),
        catch: () => refuse("Standard input is not UTF-8 text.")
      })
    }
    return stdin.pipe(
      Stream.mapError((error) => refuse(`Cannot read standard input: ${describe(error.cause ?? error)}`)),
      Stream.mapEffect(decode),
      Stream.splitLines
    )
  })
)

export const makeLines = Effect.gen(function* () {
  const queue = yield* Queue.bounded<string, InvalidInput | Cause.Done>(READ_AHEAD)
  const ended = yield* Deferred.make<undefined>()
  let asker: Deferred.Deferred<string> | undefined
  const take = (line: string) =>
    Effect.suspend(() =>
      asker && Deferred.doneUnsafe(asker, Effect.succeed(line)) ? Effect.void : Queue.offer(queue, line)
    )
  yield* Stream.runForEach(standardInput, take).pipe(
    Effect.matchEffect({ onFailure: (error) => Queue.fail(queue, error), onSuccess: () => Queue.end(queue) }),
    Effect.andThen(Deferred.succeed(ended, undefined)),
    Effect.forkScoped
  )
  /** Gives the next line that is typed, or nothing at the end of input. Lines that were typed ahead stay messages. */
  const ask = Effect.fnUntraced(
    function* (question: string) {
      yield* tell(`${question} `)
      yield* Effect.sleep(GRACE_MILLIS)
      asker = yield* Deferred.make<string>()
      return yield* Effect.raceFirst(Deferred.await(asker), Deferred.await(ended))
    },
    Effect.ensuring(Effect.sync(() => (asker = undefined)))
  )
  return { all: Stream.fromQueue(queue), ask }
})
