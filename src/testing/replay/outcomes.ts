/** What happened between requests, as lines that do not depend on the order in which parallel calls ran. */
import { callsOf } from "../../core/Message.ts"
import type { Entry } from "../../tape/Entry.ts"
import { FINISHING, isReply, lateCallIn, repliedIn } from "../../tape/turns.ts"
import { resultIn } from "./attempts.ts"
import { linesOfContent } from "./difference.ts"

/** The ids of the calls that replies made, as against those that code made. */
export const callIdsIn = (entries: ReadonlyArray<Entry>) =>
  entries.flatMap((entry) =>
    entry.kind === "message" && entry.message.role === "assistant"
      ? callsOf(entry.message).map(({ id }) => id)
      : (lateCallIn(entry)?.id ?? [])
  )

/**
 * The replies in a stretch, and what became of each call. Where the attempt was cut, the results that only closed its
 * calls are left out.
 */
export const verdictsIn = (stretch: ReadonlyArray<Entry>, callIds: ReadonlyArray<string>, isCut = false) => {
  const verdicts = new Map([...callIds, FINISHING].map((id) => [id, new Set<string>()]))
  const started = new Set<string>()
  for (const entry of stretch) {
    const result = resultIn(entry)
    if (entry.kind === "tool_started") started.add(entry.callId)
    if (entry.kind === "tool_started" || (entry.kind === "approval_requested" && !entry.waitsFor && !entry.handler)) {
      const verdict = entry.kind === "tool_started" ? "runs" : "needs approval"
      verdicts.get(entry.callId)?.add(`${entry.name} ${verdict}: ${JSON.stringify(entry.arguments)}`)
    } else if (result !== undefined && !started.has(result.callId) && (!isCut || result.status === "denied")) {
      verdicts.get(result.callId)?.add(`${result.name} does not run: ${result.status}`)
    }
  }
  const replies = stretch.filter(isReply).flatMap(({ message }) => ["[assistant]", ...linesOfContent(message.content)])
  return [...replies, ...[...verdicts.values()].flatMap((lines) => [...lines])]
}

/** How an attempt ended. The message of an error is not compared: it may hold anything. */
export const endingOf = (entries: ReadonlyArray<Entry>): Array<string> => {
  const end = entries.findLast((entry) => entry.kind === "turn_ended")
  if (end?.status === "done")
    return ["the turn is done, with the answer:", ...linesOfContent(end.output ?? repliedIn(entries))]
  return end === undefined ? [] : [end.error ? `the turn fails: ${end.error.tag}` : `the turn is ${end.status}`]
}

/** The durable state that an attempt saved. */
export const savedIn = (entries: ReadonlyArray<Entry>): Array<string> =>
  Object.entries(entries.findLast((entry) => entry.kind === "state")?.values ?? {})
    .map(([name, value]) => `state ${name}: ${JSON.stringify(value)}`)
    .sort()
