/** What a session still has ahead of it: the work that waits, and the state that its next turn will load. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { enqueueAnswer } from "../../agent/tools/answers.ts"
import { describe, LimitError } from "../../core/Errors.ts"
import { durableKeys } from "../../core/TurnState.ts"
import type { Shelved } from "../../session/timers.ts"
import type { Awaited, Entry } from "../../tape/Entry.ts"
import { awaitedIn, awaitedOrKeptIn, lastTurn, promptOf, type RecordedTurn } from "../../tape/turns.ts"
import type { Attempt } from "../replay/attempts.ts"
import { Player } from "../replay/Player.ts"
import { makeTools } from "../replay/tools.ts"
import { playPart, type Today } from "./attempt.ts"
import { changeOf } from "./calls.ts"
import { type Case, unjudged } from "./findings.ts"
import type { Stored } from "./stored.ts"

/** An attempt that follows the whole tape. Nothing of it is recorded, so it stops at its first model call. */
const attemptAfter = (tape: ReadonlyArray<Entry>, turn: RecordedTurn | undefined): Attempt => {
  const { position = -1, at = 0 } = tape.at(-1) ?? {}
  const begun = { position: position + 1, at, turn: "" }
  return {
    turn: 0,
    start: turn?.start ?? { ...begun, kind: "turn_started", agent: "" },
    earlier: turn?.entries ?? [],
    entries: [{ ...begun, kind: "turn_resumed" }],
    calls: [],
    isResume: true,
    prompt: promptOf(turn?.entries ?? [])?.content ?? "",
    model: "",
    isCut: true
  }
}

/** Resumes the turn on a copy of its tape, as if all of `awaited` had come. */
const tryResuming = Effect.fnUntraced(function* (
  today: Today,
  stored: Stored,
  turn: RecordedTurn,
  awaited: ReadonlyArray<Awaited>
) {
  const attempt = attemptAfter(stored.entries, turn)
  const store = yield* stored.before(attempt.entries[0]!)
  for (const { id } of awaited) yield* enqueueAnswer(store, stored.id, id, { approved: true })
  const { error, judged } = yield* playPart(today, stored, attempt, attempt, { store, isStillToCome: true })
  const what = awaited.length > 0 ? "A call that waits" : "An unfinished turn"
  const found = (why: string, by?: string): Case => ({
    kind: "resume",
    cause: `${what} could not be resumed. ${why}`,
    by,
    of: awaited[0]?.id ?? "",
    example: () => awaited.map(({ id, name, arguments: args }) => `${id}: ${name} ${JSON.stringify(args)}`).join("\n")
  })
  if (error !== undefined && !(error instanceof LimitError)) return [found(describe(error))]
  return judged.flatMap(({ name, fate, wasBegun, doubt }) => {
    const isStopped = fate.is === "invalid" || fate.is === "missing" || (fate.is === "denied" && fate.by && !doubt)
    return wasBegun && isStopped ? found(changeOf(`"${name}"`, { is: "ran" }, fate)!.cause, fate.by) : []
  })
})

export const checkWaiting = Effect.fnUntraced(function* (today: Today, stored: Stored) {
  const turn = lastTurn(stored.entries)
  if (turn === undefined) return []
  const own = awaitedIn(turn.entries)
  const kept = awaitedOrKeptIn(turn.entries).filter(({ id }) => !own.some((each) => each.id === id))
  const isUnfinished = turn.end?.status !== "done" && promptOf(turn.entries) !== undefined
  const trials = [...(isUnfinished ? [own] : []), ...kept.map((each) => [each])]
  return (yield* Effect.forEach(trials, (awaited) => tryResuming(today, stored, turn, awaited))).flat()
})

export const checkTimer = Effect.fnUntraced(function* (today: Today, { id, entries, before }: Stored, timer: Shelved) {
  const { envelope, content, agent, caller } = timer.message
  const player = new Player(attemptAfter(entries, undefined))
  const store = yield* before(player.attempt.entries[0]!)
  const error = yield* today.play({ id, store, player, tools: makeTools(player), isStillToCome: true }, (sessions) =>
    sessions.beforeTurn({ ...envelope, content }, { ...id, agent, caller }, Effect.void)
  )
  const example = () => `"${timer.name}", due at ${new Date(timer.due).toISOString()}`
  const cause = `A timer could not fire. ${describe(error)}`
  return error === undefined ? [] : [{ kind: "resume", cause, of: timer.key, example } satisfies Case]
})

export const checkState = ({ keys }: Today, { entries }: Stored): Array<Case> =>
  Object.entries(entries.findLast((entry) => entry.kind === "state")?.values ?? {}).flatMap(([name, json]) => {
    const codec = (keys.get(name) ?? durableKeys.get(name))?.codec
    if (codec === undefined) return unjudged(`The state "${name}", for which no loaded code has made a key.`, name)
    const decoded = Schema.decodeUnknownResult(codec)(structuredClone(json))
    if (Result.isSuccess(decoded)) return []
    const cause = `The state "${name}" no longer fits its Schema, and would start again from its initial value.`
    return { kind: "state", cause, of: name, example: () => `${JSON.stringify(json)}\n${decoded.failure.message}` }
  })
