/** Laws 5 and 6: turns do not interleave, and a key starts one turn. */
import type { Entry } from "../Entry.ts"
import { NOT_UNDONE, USER_COMMAND } from "../turns.ts"
import type { Law } from "./Law.ts"

const BETWEEN_ATTEMPTS = new Set([
  "approval_answered",
  // A turn that a tool has left running in the background may outlast its parent.
  "child_started",
  "child_ended",
  "charged",
  "labelled",
  "dropped",
  "handled",
  "hidden",
  "anchor",
  "setup",
  "residents",
  "state",
  "event"
])

const BETWEEN_TURNS = new Set<string | undefined>([USER_COMMAND, NOT_UNDONE])

const needsNoTurn = (entry: Entry) =>
  BETWEEN_ATTEMPTS.has(entry.kind) ||
  (entry.kind === "message" &&
    (entry.message.role === "tool" || entry.key !== undefined || BETWEEN_TURNS.has(entry.source))) ||
  (entry.kind === "model_call" && entry.purpose === "summary")

export const oneTurnAtATime: Law = (broken) => {
  let turn: string | undefined
  let status = "done"
  return (entry) => {
    if (entry.kind === "turn_ended") {
      if (status !== "running" || entry.turn !== turn)
        return broken(5, `Turn "${entry.turn}" ends, and is not running.`)
      status = entry.status
    } else if (entry.kind === "turn_started" || entry.kind === "turn_resumed") {
      if (status === "running") broken(5, `Turn "${entry.turn}" begins an attempt before turn "${turn}" has ended.`)
      else if (entry.kind === "turn_resumed" && (entry.turn !== turn || status === "done")) {
        broken(5, `Turn "${entry.turn}" is resumed, and is done or is not the last.`)
      }
      turn = entry.turn
      status = "running"
    } else if (status !== "running" && !needsNoTurn(entry)) broken(5, `This ${entry.kind} entry is outside any turn.`)
  }
}

export const oneTurnForAKey: Law = (broken) => {
  const started = new Map<string, number>()
  return (entry) => {
    if (entry.kind !== "turn_started" || entry.key === undefined) return
    const first = started.get(entry.key)
    if (first === undefined) started.set(entry.key, entry.position)
    else broken(6, `The key "${entry.key}" has already started the turn at ${first}.`)
  }
}

export const consumedOnce: Law = (broken) => {
  const consumed = new Map<string, number>()
  return (entry) => {
    if (entry.kind === "turn_started" || !("key" in entry) || entry.key === undefined) return
    const first = consumed.get(entry.key)
    if (first === undefined) consumed.set(entry.key, entry.position)
    else broken(6, `The inbox item "${entry.key}" has already been consumed at ${first}.`)
  }
}
