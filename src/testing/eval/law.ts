/** The test kit's laws, as scorers. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { isStep, requestAt } from "../../tape/context/requests.ts"
import type { Entry } from "../../tape/Entry.ts"
import { holderOf, lastTurn } from "../../tape/turns.ts"
import type { Law } from "../Law.ts"
import { type Run as Simulated, withOutcomes } from "../Run.ts"
import { problemsWith } from "../strict.ts"
import type { Run, Score } from "./scorers.ts"
import { decodedFor } from "./tapes.ts"

const requestsIn = (session: string, entries: ReadonlyArray<Entry>) =>
  entries.flatMap((entry, at) => {
    const request = entry.kind === "model_call" && isStep(entry) && requestAt(entries, entry.position)
    return request ? [{ ...request, session, agent: holderOf(lastTurn(entries.slice(0, at))!).agent }] : []
  })

/** A run as a law reads it. `unseen` is told of each part that the law asks for, and that no tape holds. */
const asSimulated = (run: Run, unseen: (part: string) => never): Simulated => {
  const without = <A extends object, Part extends string>(known: A, ...parts: ReadonlyArray<Part>) => {
    for (const part of parts) Object.defineProperty(known, part, { get: () => unseen(part) })
    return known as A & Record<Part, never> // The loop has defined them.
  }
  const { namespace } = run
  const tapes = [...run.tapes].map(([session, entries]) => without({ namespace, session, entries }, "acknowledged"))
  const starts = tapes.flatMap(({ entries }) => entries.filter((entry) => entry.kind === "tool_started"))
  const calls = withOutcomes(
    starts.map((each) => ({
      id: each.callId,
      name: each.name,
      arguments: each.arguments,
      isRepeatable: !!each.repeatable
    })),
    tapes
  )
  const requests = tapes.flatMap(({ session, entries }) => requestsIn(session, entries))
  const callsTo: Simulated["callsTo"] = (tool) =>
    calls.flatMap((call) => decodedFor(tool, call).map((decoded) => ({ ...call, arguments: decoded as never })))
  const known = {
    scenario: { turns: run.inputs.map((content) => ({ envelope: { content, session: run.session } })) },
    turns: run.turns.map((result) => ({ exit: Exit.succeed(result), faults: [] })),
    outbounds: run.turns.flatMap(({ outbounds }) => outbounds),
    refusals: requests.flatMap(problemsWith),
    // An eval has no router.
    ...{ tapes, calls, callsTo, requests, messages: [], queued: [] }
  }
  return without(known, "tallies", "leaks", "writes", "unreliableCalls", "verdicts", "logs")
}

/**
 * Makes a scorer that passes if the run keeps a law, or reaches the case of a `Test.sometimes`. A law that needs a
 * simulation gives an error.
 */
export const law =
  <R>({ name, check, reached }: Law<R>) =>
  (run: Run): Effect.Effect<Score, string, R> =>
    Effect.gen(function* () {
      let problem: string | undefined
      const simulated = asSimulated(run, (part) => {
        throw new Error((problem = `The law "${name}" reads "${part}", which only a simulation records.`))
      })
      const reason = yield* check(simulated)
      // A law takes a throw for a breach, which this is not.
      if (problem !== undefined) return yield* Effect.fail(problem)
      return reason === undefined ? yield* reached?.(simulated) ?? Effect.succeed(true) : { score: 0, reason }
    })
