/** One recorded attempt as it is replayed: what the tape answers, and where today's agent first leaves it. */
import * as Effect from "effect/Effect"
import { randomInt } from "node:crypto"
import { isDeepStrictEqual } from "node:util"
import { STEER, type Steer } from "../../agent/steering.ts"
import type { Approval } from "../../agent/tools/answers.ts"
import { clip } from "../../core/text/clip.ts"
import { CALL_ID_LENGTH, idsFrom } from "../../core/Ids.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Pending } from "../../core/StreamEvent.ts"
import type { Entry } from "../../tape/Entry.ts"
import { isReply } from "../../tape/turns.ts"
import { type Attempt, type RecordedCall, stretchOf } from "./attempts.ts"
import { diffOf, diffOfRequests, printable, ReplayDiffers } from "./difference.ts"
import { callIdsIn, endingOf, savedIn, verdictsIn } from "./outcomes.ts"
import { timeIn } from "./time.ts"

/** For what is minted and never reaches a request. */
export const freshIds = idsFrom(randomInt)

const asking = ({ purpose = "step" }: { readonly purpose?: string | undefined }) =>
  purpose === "step" ? "the model is asked" : "the context is summarised"

type OnRequest = (call: RecordedCall, sent: ModelRequest) => void

export class Player {
  readonly attempt: Attempt
  /** Those of the calls that recorded replies made. */
  readonly callIds: ReadonlyArray<string>
  /** What today's attempt has committed. */
  readonly replayed: Array<Entry> = []
  /** The first difference. Nothing is compared after it. */
  difference: ReplayDiffers | undefined
  /** How many requests have been compared. */
  compared = 0
  now: number
  /** Whether a recorded result has stood in for a handler, which may have set state. */
  hasSkippedHandler = false
  #isOver = false
  #callsMade = 0
  #ids: Array<string> = []
  #turnId: string | undefined
  readonly #onRequest: OnRequest | undefined
  readonly #answered = new Set<string>()
  readonly #said: Array<Entry>

  /** With `onRequest`, the player is lenient: it leaves requests and tool calls for its caller to compare. */
  constructor(attempt: Attempt, onRequest?: OnRequest) {
    const { earlier, entries, start } = attempt
    this.#onRequest = onRequest
    const opening = stretchOf(entries, 0).filter(({ kind }) => kind === "setup" || kind === "residents")
    this.attempt = attempt
    this.now = timeIn(
      opening.map(({ at: _at, ...written }) => written),
      (opening[0] ?? entries[0]!).at
    )
    this.#turnId = start.turn
    this.callIds = callIdsIn([...earlier, ...entries])
    this.#said = entries.filter((entry) => entry.kind === "message" && entry.source !== undefined)
    this.committed([])
  }

  /** Whether the player has stopped the attempt. */
  get isOver() {
    return this.#isOver
  }

  get isLenient() {
    return this.#onRequest !== undefined
  }

  /** How many of the recorded model calls have been reached. */
  get callsMade() {
    return this.#callsMade
  }

  /** Whether the replay has come to where the recorded attempt was cut. Beyond that, anything may happen. */
  get isAtCut() {
    return this.attempt.isCut && this.#callsMade === this.attempt.calls.length
  }

  /** The recorded entries since the last model call that was replayed. */
  get stretch() {
    return stretchOf(this.attempt.entries, this.#callsMade)
  }

  /** Today's entries since that call. */
  get replayedStretch() {
    return stretchOf(this.replayed, this.replayed.filter(({ kind }) => kind === "model_call").length)
  }

  /** The turn's id comes first. The calls of a reply get theirs all at once, just before it is committed. */
  mint(length: number) {
    const id = length === CALL_ID_LENGTH ? this.#ids.shift() : this.#turnId
    this.#turnId = undefined
    return id ?? freshIds(length)
  }

  committed(entries: ReadonlyArray<Entry>) {
    this.replayed.push(...entries)
    const next = this.attempt.entries.filter(isReply)[this.replayed.filter(isReply).length]
    this.#ids = next?.source === undefined ? [] : callIdsIn([next])
  }

  #note(what: ReplayDiffers["what"], sentence: string, diff: string, isNextStep = false) {
    const { turn, earlier } = this.attempt
    const step = Math.max(1, [...earlier, ...this.replayed].filter(isReply).length + Number(isNextStep))
    const message = `Turn ${turn}, step ${step}: ${printable(clip(sentence, 1_000))}${diff && `\n\n${diff}`}`
    if (!this.#isOver) this.difference = new ReplayDiffers({ message, what, turn, step })
    this.#isOver = true
  }

  /** Stops the turn at something that the tape has no answer to. Past a cut, that is no difference. */
  unrecorded(sentence: string): Effect.Effect<never> {
    if (this.isAtCut) this.#compareVerdicts()
    else this.#note("unrecorded", sentence, "")
    this.#isOver = true
    return Effect.interrupt
  }

  #compareVerdicts() {
    const today = this.replayedStretch
    const recorded = verdictsIn(this.stretch, this.isLenient ? [] : this.callIds, this.isAtCut)
    const replayed = verdictsIn(today, this.isLenient ? [] : [...this.callIds, ...callIdsIn(today)])
    const isSame = this.isAtCut
      ? recorded.every((line) => replayed.includes(line))
      : isDeepStrictEqual(recorded, replayed)
    if (!isSame) this.#note("verdict", "a reply or a call is treated differently.", diffOf(recorded, replayed))
  }

  /** Sets the clock to when the next model call began. */
  approachCall() {
    const entry = this.attempt.calls[this.#callsMade]?.entry
    if (entry !== undefined) this.now = timeIn(entry.rewrite, entry.at - entry.durationMs)
  }

  /** The recorded call that stands for the one that is being made. */
  beginCall(request: ModelRequest): Effect.Effect<RecordedCall> {
    this.#compareVerdicts()
    const call = this.attempt.calls[this.#callsMade]
    if (call === undefined && !this.isAtCut) {
      const diff = diffOf(endingOf(this.attempt.entries), [asking(request)])
      this.#note("ending", "the turn goes on, where the recorded one ended.", diff, true)
    } else if (call !== undefined && asking(call.entry) !== asking(request)) {
      this.#note("request", "the request differs.", diffOf([asking(call.entry)], [asking(request)]), true)
    }
    if (call === undefined) this.#isOver = true
    if (call === undefined || this.#isOver) return Effect.interrupt
    this.approachCall()
    this.#callsMade++
    return Effect.succeed(call)
  }

  /** `sent` is the last request to have reached the model, if one did. */
  endCall(call: RecordedCall, sent: ModelRequest | undefined): Effect.Effect<void> {
    const { entry, next, request } = call
    if (request !== undefined && sent !== undefined) {
      this.compared++
      this.#onRequest?.(call, sent)
      const diff = this.isLenient ? "" : diffOfRequests(request, sent)
      if (diff !== "") this.#note("request", "the request differs.", diff, true)
    }
    this.now = entry.at
    this.#ids = next === undefined ? [] : callIdsIn([next])
    return this.#isOver ? Effect.interrupt : Effect.void
  }

  /** What the reminder provider with this label said, if it was the next to speak. */
  saidBy(label: string) {
    const [next] = this.#said
    if (next?.kind !== "message" || next.source !== label || next.message.role !== "user") return undefined
    this.#said.shift()
    return next.message.content
  }

  /** What was said to the turn before its next model call. */
  steers(): Array<Steer> {
    return this.stretch.flatMap((entry) =>
      entry.kind === "message" && entry.source === STEER && entry.message.role === "user"
        ? { content: entry.message.content }
        : []
    )
  }

  /** The answer that was given in line. With none, the ask shows as a changed verdict. */
  answer(asked: Pending): Approval {
    const answers = this.attempt.entries
      .filter((entry) => entry.kind === "approval_answered")
      .filter(({ id }) => !this.#answered.has(id))
    const isAlike = (id: string) =>
      this.attempt.entries.some(
        (each) =>
          each.kind === "approval_requested" &&
          isDeepStrictEqual([each.id, each.name, each.arguments], [id, asked.name, asked.arguments])
      )
    const found = answers.find(({ id }) => id === asked.id) ?? answers.find(({ id }) => isAlike(id))
    if (found === undefined) return { approved: false }
    this.#answered.add(found.id)
    return { approved: found.approved, reason: found.reason, reply: found.reply, by: found.by }
  }

  /** Compares the ends. `failure` says why today's attempt failed, if it did. */
  finish(failure: string | undefined) {
    const { calls, entries, isCut } = this.attempt
    const why = failure === undefined ? "" : ` It fails with: ${failure}`
    if (this.replayed.length === 0 && failure !== undefined) this.#note("ending", `the turn cannot begin.${why}`, "")
    const [recorded, replayed] = [endingOf(entries), endingOf(this.replayed)]
    const missed = calls[this.#callsMade]
    // A new failure cancels calls and cuts the turn short. It is the cause that is worth reporting.
    if (failure === undefined || isCut || (missed === undefined && recorded[0] === replayed[0])) this.#compareVerdicts()
    if (missed !== undefined) {
      this.#note(
        "ending",
        `the turn ends, where the recorded one went on.${why}`,
        diffOf([asking(missed.entry)], replayed)
      )
    }
    if (isCut) return
    // After a failure, state that could not be saved leaves no trace.
    if (!this.isLenient && !this.hasSkippedHandler && failure === undefined) {
      recorded.push(...savedIn(entries))
      replayed.push(...savedIn(this.replayed))
    }
    const diff = diffOf(recorded, replayed)
    if (diff !== "") this.#note("ending", `the turn ends differently.${why}`, diff)
  }
}
