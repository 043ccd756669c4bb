/** The index behind `TapeStore.asking`, for one tape in memory. Each `askIndex.ts` keeps the same rule in SQL. */
import * as Schema from "effect/Schema"
import { Entry } from "../Entry.ts"
import type { StoredEntry } from "../TapeStore.ts"
import { asksIn, FINISHING } from "../turns.ts"

const isEntry = Schema.is(Entry)

/** What the last turn has asked. An ask waits until its answer, its call's result or, for `FINISHING`, any message. */
export class Asks {
  /** By id: the call that waits, or `undefined` once it no longer does. */
  #calls: Map<string, string | undefined> | undefined

  add(entry: StoredEntry) {
    if (entry.kind === "turn_started") this.#calls = undefined
    const mayAsk = entry.kind === "approval_requested" || entry.kind === "child_ended"
    if (!(mayAsk || this.#calls) || !isEntry(entry)) return
    if (entry.kind === "approval_requested" || entry.kind === "child_ended") {
      for (const id of asksIn(entry)) (this.#calls ??= new Map()).set(id, entry.callId)
    } else if (entry.kind === "approval_answered" && this.#calls?.has(entry.id)) this.#calls.set(entry.id, undefined)
    else if (entry.kind === "message") {
      const ended = entry.message.role === "tool" ? entry.message.callId : FINISHING
      for (const [id, call] of this.#calls ?? [])
        if (call === ended || call === FINISHING) this.#calls?.set(id, undefined)
    }
  }

  /** Whether any ask waits or, with an id, whether the turn has made that one. */
  has(id: string | undefined) {
    if (this.#calls === undefined) return false
    return id === undefined ? [...this.#calls.values()].some((call) => call !== undefined) : this.#calls.has(id)
  }
}
