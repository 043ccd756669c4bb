/** The test kit's laws, as scorers. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import { isStep, requestAt } from "../../tape/context/requests.ts"
import type { Entry } from "../../tape/Entry.ts"
import { holderOf, lastTurn } from "../../tape/turns.ts"
import type { Law } from "../Law.ts"
import { type Run as Simulated, withOutcomes } from "../Run.ts"
import { problemsWith } from "../strict.ts"
import type { Run, Score } from "./scorers.ts"
import { TALLIED } from "./stored.ts"
import { decodedFor } from "./tapes.ts"

const requestsIn = (session: string, entries: ReadonlyArray<Entry>) =>
  entries.flatMap((entry, at) => {
    const request = entry.kind === "model_call" && isStep(entry) && requestAt(entries, entry.position)
    return request ? [{ ...request, session, agent: holderOf(lastTurn(entries.slice(0, at))!).agent }] : []
  })

type Judged = Pick<Run, "namespace" | "session" | "inputs" | "turns" | "tapes">

/** A run as a law reads it. `unseen` is told of each part that the law asks for, and that no tape holds. */
const asSimulated = (run: Judged, unseen: (part: string) => never): Simulated => {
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
  // An eval has recorded this event itself.
  const tallies = (run.tapes.get(run.session) ?? []).flatMap((entry) =>
    entry.kind === "event" && entry.name === TALLIED ? (entry.data as unknown as Simulated["tallies"]) : []
  )
  const known = {
    scenario: { turns: run.inputs.map((content) => ({ envelope: { content, session: run.session } })) },
    turns: run.turns.map((result) => ({ exit: Exit.succeed(result), faults: [] })),
    outbounds: run.turns.flatMap(({ outbounds }) => outbounds),
    refusals: requests.flatMap(problemsWith),
    ...{ tapes, calls, callsTo, requests, tallies }
  }
  // A kill just after a run's last turn loses its tallies.
  const lost = tallies.length === 0 && run.turns.length > 0 ? (["tallies"] as const) : []
  return without(known, ...lost, "leaks", "writes", "unreliableCalls", "verdicts", "logs", "messages", "queued")
}

const judge = Effect.fnUntraced(function* <R>({ name, check, reached }: Law<R>, run: Judged) {
  let problem: string | undefined
  const simulated = asSimulated(run, (part) => {
    const why =
      part === "tallies"
        ? "were lost when the eval was stopped. Start it afresh"
        : "only a simulation records. Give it to Test.check"
    throw new Error((problem = `The law "${name}" reads "${part}", which ${why}.`))
  })
  const reason = yield* check(simulated)
  const score = reason === undefined ? yield* Effect.exit(reached?.(simulated) ?? Effect.succeed(true)) : undefined
  // A law takes a throw for a breach, which this is not.
  return problem === undefined ? yield* score ?? Effect.succeed({ score: 0, reason }) : yield* Effect.fail(problem)
})

/**
 * Makes a scorer that passes if the run keeps a law, or reaches the case of a `Test.sometimes`. An eval refuses to start
 * with a law that needs a simulation.
 */
export const law = <R>(law: Law<R>): ((run: Run) => Effect.Effect<Score, string, R>) =>
  Object.assign((run: Run) => judge(law, run), { "~law": law })

const EMPTY: Judged = { namespace: "", session: "", inputs: [], turns: [], tapes: new Map([["", []]]) }

/** If a scorer is a law, tries it on an empty run, and says why no eval could judge it. */
export const problemWithLaw = (scorer: object): Effect.Effect<string | undefined> =>
  "~law" in scorer
    ? // Only `law` sets this, and the eval's type has the law's services.
      Effect.map(Effect.exit(judge(scorer["~law"] as Law, EMPTY)), (exit) =>
        Option.getOrUndefined(Exit.findErrorOption(exit))
      )
    : Effect.undefined
