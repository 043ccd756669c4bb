/** Law 4: each step's request extends the one before, unless an entry says why not. */
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { isStep, Requests, rewritten } from "../requests.ts"
import type { Law } from "./Law.ts"

const CAUSES = new Set(["anchor", "hidden", "setup", "residents"])

const isSame = (a: unknown, b: unknown) => a === b || JSON.stringify(a) === JSON.stringify(b)

const changeIn = (before: ModelRequest, after: ModelRequest) => {
  if (before.system !== after.system) return "the system prompt"
  if (!isSame(before.tools, after.tools)) return "the tools"
  const permanent = before.messages.filter((message) => message.role !== "user" || !message.transient)
  const index = permanent.findIndex((message, index) => !isSame(message, after.messages[index]))
  return index === -1 ? undefined : `message ${index}`
}

export const requestsExtend: Law = (broken) => {
  const requests = new Requests()
  /** The request that the next must extend, if there is one. */
  let before: ModelRequest | undefined
  return (entry) => {
    if (CAUSES.has(entry.kind)) before = undefined
    if (isStep(entry)) {
      const sent = rewritten(requests.own, entry.rewrite)
      const isExplained = entry.rewrite !== undefined && entry.rewrite.by.length > 0
      const change = sent && before && !isExplained ? changeIn(before, sent) : undefined
      if (sent === undefined) broken(4, "This request cannot be rebuilt: its rewrite refers to what the tape lacks.")
      if (change) broken(4, `This request changes ${change} of the one before, and no entry names a cause.`)
      before = isExplained ? undefined : sent
    }
    requests.add(entry)
  }
}
