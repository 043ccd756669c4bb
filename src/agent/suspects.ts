/** When a provider keeps refusing a session, the messages that it may be refusing. */
import type { Entry } from "../tape/Entry.ts"
import { lastTurn } from "../tape/turns.ts"

const isStep = (entry: Entry) => entry.kind === "model_call" && entry.purpose === undefined

/**
 * The positions of the messages that an earlier refused request had, and that no accepted one has had. What was said
 * to start the current turn is never among them.
 */
export const suspectsIn = (entries: ReadonlyArray<Entry>): Array<number> => {
  const since = entries.slice(entries.findLastIndex((entry) => isStep(entry) && !("error" in entry)) + 1)
  const refusals = since.filter(
    (entry) => isStep(entry) && "error" in entry && entry.error?.reason === "invalid-request"
  )
  const earlier = refusals.at(-2)?.position ?? 0
  const current = lastTurn(entries)?.start.position ?? 0
  const hidden = new Set(since.flatMap((entry) => (entry.kind === "hidden" ? entry.target : [])))
  return since
    .filter((entry) => entry.kind === "message")
    .filter(({ message: { role }, position }) => role === "tool" || (role === "user" && position < current))
    .map(({ position }) => position)
    .filter((position) => position < earlier && !hidden.has(position))
}
