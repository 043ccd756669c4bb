/** An eval's cases, and where they come from. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { readFile } from "node:fs/promises"
import { codecOf } from "../../agent/tools/parameters.ts"
import { describe, type InvalidInput } from "../../core/Errors.ts"
import { Content, isBlank, ToolStatus } from "../../core/Message.ts"
import { jsonLines } from "../../tape/operations/jsonLines.ts"
import { list, refuse, storeWith, type TapesError } from "../../tape/operations/sessions.ts"
import { briefError } from "../../tape/Tape.ts"
import type { TapeStore } from "../../tape/TapeStore.ts"
import { promptOf, repliedIn, rewoundIn } from "../../tape/turns.ts"
import { callsIn, readTree, recordingIn, turnsIn } from "./tapes.ts"

/** What a tool answered to these arguments. The default status is `ok`. */
const RecordedResult = Schema.Struct({
  name: Schema.String,
  arguments: Schema.JsonObject,
  content: Content,
  status: Schema.optional(ToolStatus)
})
export type RecordedResult = typeof RecordedResult.Type

/** One case of an eval: what is said to the agent, and what is expected of it. Give either `input` or `inputs`. */
export interface EvalCase<Expected = unknown> {
  readonly id: string
  /** The message of a case that has one turn. */
  readonly input?: Content | undefined
  /** One message for each turn. */
  readonly inputs?: ReadonlyArray<Content> | undefined
  /** What the scorers compare the run with, in any shape. */
  readonly expected?: Expected
  /** Recorded results, which answer the calls to each tool that is neither real nor fake. */
  readonly recorded?: ReadonlyArray<RecordedResult> | undefined
}

type Expecting<Expected> = Array<EvalCase<Expected> & { readonly expected: Expected }>

const decodeCase = Schema.decodeUnknownEffect(
  Schema.Struct({
    id: Schema.NonEmptyString,
    input: Schema.optional(Content),
    inputs: Schema.optional(Schema.Array(Content)),
    expected: Schema.optional(Schema.Unknown),
    recorded: Schema.optional(Schema.Array(RecordedResult))
  }),
  { onExcessProperty: "error" }
)

export const inputsOf = ({ input, inputs = [] }: EvalCase) => (input === undefined ? inputs : [input])

/** Each case comes with its place, such as "line 3", for an error to name. */
export const checkCases = Effect.fnUntraced(function* (
  source: string,
  given: ReadonlyArray<readonly [place: string, value: unknown]>
) {
  if (given.length === 0) return yield* refuse(`${source} has no cases.`)
  const places = new Map<string, string>()
  for (const [place, value] of given) {
    const wrong = (problem: string) => refuse(`${source}, ${place}: ${problem}`)
    const one = yield* Effect.mapError(decodeCase(value), (error) => wrong(briefError(error)))
    if ((one.input === undefined) === (one.inputs === undefined))
      return yield* wrong('a case needs either "input", or "inputs" for several turns.')
    if (inputsOf(one).length === 0 || inputsOf(one).some(isBlank)) return yield* wrong("an input is empty.")
    if (places.has(one.id)) return yield* wrong(`the id "${one.id}" is that of ${places.get(one.id)} too.`)
    places.set(one.id, place)
  }
})

/** Reads an eval's cases from a file that has one on each line. The Schema decodes each case's `expected`. */
export const fromJsonLines = <Expected = unknown>(
  file: string | URL,
  expected?: Schema.Codec<Expected, unknown>
): Effect.Effect<Expecting<Expected>, InvalidInput> =>
  Effect.gen(function* () {
    const name = file instanceof URL ? decodeURIComponent(file.pathname) : file
    const bytes = Effect.tryPromise({
      try: () => readFile(file),
      catch: (cause) => refuse(`The cases in ${name} cannot be read: ${describe(cause)}`)
    })
    const wrong = (line: number, problem: string) => refuse(`${name}, line ${line}: ${problem}.`)
    const lines = yield* Stream.runCollect(jsonLines(Stream.fromEffect(bytes), wrong))
    yield* checkCases(
      name,
      lines.map(({ line, value }) => [`line ${line}`, value])
    )
    const decode = expected && Schema.decodeUnknownEffect(codecOf<Expected>(expected), { onExcessProperty: "error" })
    return yield* Effect.forEach(lines, ({ line, value }) => {
      const one = value as Expecting<Expected>[number] // It has been checked, and with no Schema `Expected` is unknown.
      return Effect.mapBoth(decode?.(one.expected) ?? Effect.succeed(one.expected), {
        onSuccess: (decoded) => ({ ...one, expected: decoded }),
        onFailure: (error) => wrong(line, `"expected" does not fit its Schema: ${briefError(error)}`)
      })
    })
  })

/** Where `fromSessions` looks by default. The command sets its workspace. */
export const UsersNamespace = Context.Reference("effect-capstan/testing/UsersNamespace", {
  defaultValue: () => "default"
})

/**
 * Makes an eval case from each stored session's finished turns, with its tools' results as the recording. What the
 * agent did then is `expected`. The default is every session of the namespace that has a finished turn and is not a
 * child's.
 */
export const fromSessions = (
  which: { readonly namespace?: string | undefined; readonly sessions?: ReadonlyArray<string> | undefined } = {}
): Effect.Effect<
  Expecting<{ readonly answer: string; readonly tools: ReadonlyArray<string> }>,
  TapesError,
  TapeStore
> =>
  Effect.gen(function* () {
    const namespace = which.namespace ?? (yield* UsersNamespace)
    const cases = []
    for (const session of which.sessions ?? (yield* list(namespace)).map((each) => each.session).sort()) {
      yield* storeWith({ namespace, session })
      const tree = yield* readTree({ namespace, session })
      const isRewound = rewoundIn(tree.get(session)!)
      const turns = turnsIn(tree.get(session)!).filter(
        ({ start, end, entries }) =>
          end?.status === "done" && !start.parent && !isRewound(start.position) && promptOf(entries)
      )
      const last = turns.at(-1)
      if (last === undefined && which.sessions === undefined) continue
      if (last === undefined) return yield* refuse(`The session "${session}" has no finished turn of its own.`)
      const tools = turns.flatMap(({ entries }) => callsIn(tree, session, entries)).map(({ name }) => name)
      cases.push({
        id: session,
        inputs: turns.map(({ entries }) => promptOf(entries)!.content),
        expected: { answer: last.end?.output ?? repliedIn(last.entries), tools },
        recorded: [...tree.values()].flatMap(recordingIn)
      })
    }
    return cases
  })
