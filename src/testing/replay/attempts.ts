/** Cuts a tape into its attempts at turns. Each is replayed by itself, from the tape as it then stood. */
import type { Content } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { isStep, Requests, rewritten } from "../../tape/context/requests.ts"
import { isReply, promptOf } from "../../tape/turns.ts"

/** A model call as it was recorded. */
export interface RecordedCall {
  readonly entry: EntryOf<"model_call">
  /** The entry after it, which is its reply or its anchor if it has one. */
  readonly next: Entry | undefined
  /** A summary's request is not compared, nor a smaller one that was tried after a refusal and failed too. */
  readonly request: ModelRequest | undefined
  /** The entries that gave the request its beginning. */
  readonly setup: EntryOf<"setup"> | undefined
  readonly residents: EntryOf<"residents"> | undefined
}

export interface Attempt {
  /** Which of the session's turns, from 1. */
  readonly turn: number
  readonly start: EntryOf<"turn_started">
  /** The entries of the turn's earlier attempts. */
  readonly earlier: ReadonlyArray<Entry>
  /** From its `turn_started` or `turn_resumed` to its end. */
  readonly entries: ReadonlyArray<Entry>
  readonly calls: ReadonlyArray<RecordedCall>
  /** Whether it goes on from a prompt that an earlier attempt recorded. */
  readonly isResume: boolean
  /** With none, it ended before the loop had taken a message in. */
  readonly prompt: Content | undefined
  readonly model: string
  /** Something that is not replayed stopped it: a crash, a cancel, the store, a handler or a child. */
  readonly isCut: boolean
}

/** The entries between one model call and the next, or before the first, or after the last. */
export const stretchOf = (entries: ReadonlyArray<Entry>, index: number) => {
  const calls = entries.flatMap(({ kind }, at) => (kind === "model_call" ? at : []))
  return entries.slice(index === 0 ? 0 : calls[index - 1]! + 1, calls[index])
}

/** The id and the result of the call that an entry ends. */
export const resultIn = (entry: Entry) =>
  entry.kind === "tool_finished"
    ? entry
    : entry.kind === "message" && entry.message.role === "tool"
      ? entry.message
      : undefined

const isCut = (entries: ReadonlyArray<Entry>) => {
  const end = entries.at(-1)
  if (end?.kind !== "turn_ended" || end.status === "interrupted") return true
  if (end.status !== "failed" || end.error?.tag === "LimitError") return false
  const ended = new Set(entries.map((entry) => resultIn(entry)?.callId))
  if (entries.some((each) => each.kind === "child_started" && each.delegated && !ended.has(each.callId))) return true
  const last = entries.findLast((entry) => entry.kind === "model_call")
  // When the store cannot record a provider's error, that error is still the turn's.
  if (end.error?.tag === "ProviderError") return last?.error === undefined
  const step = entries.slice(Math.max(0, entries.findLastIndex(isReply)))
  const results = step.flatMap((entry) => resultIn(entry) ?? [])
  // When the store cannot record a handler's error, its call is closed as cancelled.
  const isLost = !results.some(({ content }) => content === end.error?.message)
  const failed = new Set(
    results.flatMap(({ callId, status }) => (status === "error" || (isLost && status === "cancelled") ? callId : []))
  )
  return end.error?.tag === "StoreError" || step.some((each) => each.kind === "tool_started" && failed.has(each.callId))
}

const isBeginning = ({ kind }: Entry) => kind === "turn_started" || kind === "turn_resumed"

export function* attemptsOf(tape: ReadonlyArray<Entry>): Generator<Attempt> {
  const requests = new Requests()
  let [turn, turnFrom] = [0, -1]
  let setup: RecordedCall["setup"]
  let residents: RecordedCall["residents"]
  for (let from = 0, to = 1; from < tape.length; from = to++) {
    while (to < tape.length && !isBeginning(tape[to]!)) to++
    if (tape[from]!.kind === "turn_started") [turn, turnFrom] = [turn + 1, from]
    const span = tape.slice(from, to)
    const entries = span.slice(0, span.findIndex(({ kind }) => kind === "turn_ended") + 1 || undefined)
    const calls: Array<RecordedCall> = []
    let isRefused = false
    for (const [index, entry] of span.entries()) {
      if (entry.kind === "setup") setup = entry
      if (entry.kind === "residents") residents = entry
      if (entry.kind === "model_call" && index < entries.length) {
        const isKnown = isStep(entry) && !(isRefused && entry.error !== undefined)
        const request = isKnown ? rewritten(requests.own, entry.rewrite) : undefined
        calls.push({
          entry,
          next: span[index + 1],
          request,
          setup,
          residents: requests.residents.length > 0 ? residents : undefined
        })
        isRefused = entry.error?.reason === "invalid-request"
      }
      requests.add(entry)
    }

    const start = tape[turnFrom]
    if (start?.kind !== "turn_started") continue
    const earlier = tape.slice(turnFrom, from)
    const resumed = promptOf(earlier)
    const own = entries.map((entry) => promptOf([entry])).find((prompt) => prompt !== undefined)
    const model = setup?.model ?? ""
    const prompt = (resumed ?? own)?.content
    yield { turn, start, earlier, entries, calls, isResume: !!resumed, prompt, model, isCut: isCut(entries) }
  }
}
