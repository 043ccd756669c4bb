/** Law 4: each step's request extends the one before, unless an entry says why not. */
import { createHash } from "node:crypto"
import { callsOf } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Entry, EntryOf } from "../Entry.ts"
import { movesAttachments } from "../context/oldAttachments.ts"
import { isStep, Requests, rewritten } from "../context/requests.ts"
import type { Law } from "./Law.ts"

const CAUSES = new Set(["anchor", "hidden", "setup", "residents"])

/** JSON with a digest in place of each long text. A digest is short, so taking it again changes nothing. */
const digested = (value: unknown) =>
  JSON.stringify(value, (_, each: unknown) =>
    typeof each === "string" && each.length > 64 ? createHash("sha256").update(each, "utf16le").digest("base64") : each
  )

const isSame = (a: unknown, b: unknown) => a === b || digested(a) === digested(b)

/** A later anchor may keep any message, so each is remembered, but only as far as comparing it needs. */
const slimmed = (entry: Entry): Entry => {
  const { at, kind, position } = entry
  if (kind === "turn_started") return { at, kind, position, turn: "", agent: "" }
  return kind === "message" ? { at, kind, position, message: JSON.parse(digested(entry.message)) } : entry
}

const changeIn = (before: ModelRequest, after: ModelRequest) => {
  if (before.system !== after.system) return "the system prompt"
  if (!isSame(before.tools, after.tools)) return "the tools"
  const permanent = before.messages.filter((message) => message.role !== "user" || !message.transient)
  const index = permanent.findIndex((message, index) => !isSame(message, after.messages[index]))
  return index === -1 ? undefined : `message ${index}`
}

/** A step whose request the next must extend. */
interface Before {
  readonly sent: () => ModelRequest
  /** How many resident messages it had. */
  readonly residents: number
  readonly isRewritten: boolean
}

/**
 * Building a request costs its whole length, so two are built and compared only if they can differ: one is rewritten,
 * resident content has lapsed, a result has come for an earlier step's call, or the tape has a transient message.
 */
export const requestsExtend: Law = (broken) => {
  const requests = new Requests()
  let before: Before | undefined
  /** The calls made since the last step. */
  const calls = new Set<string>()
  let [hasLateResult, hasTransient] = [false, false]

  const check = ({ rewrite }: EntryOf<"model_call">): Before | undefined => {
    if (rewrite !== undefined && !requests.fits(rewrite)) {
      broken(4, "This request cannot be rebuilt: its rewrite refers to what the tape lacks.")
      return undefined
    }
    if (rewrite !== undefined && rewrite.by.length > 0) return undefined
    const own = requests.later()
    // The rewrite fits, so it gives a request.
    const sent = () => rewritten(own(), rewrite)!
    const now = { sent, residents: requests.residents.length, isRewritten: rewrite !== undefined }
    if (before === undefined) return now
    const canDiffer =
      before.isRewritten || now.isRewritten || before.residents !== now.residents || hasLateResult || hasTransient
    const change = canDiffer && changeIn(before.sent(), sent())
    if (change) broken(4, `This request changes ${change} of the one before, and no entry names a cause.`)
    return now
  }

  return (entry) => {
    if (CAUSES.has(entry.kind) || movesAttachments(entry)) before = undefined
    if (isStep(entry)) {
      before = check(entry)
      calls.clear()
      hasLateResult = false
    } else if (entry.kind === "message") {
      const { message } = entry
      if (message.role === "assistant") for (const { id } of callsOf(message)) calls.add(id)
      else if (message.role === "tool") hasLateResult ||= !calls.has(message.callId)
      else hasTransient ||= message.transient === true
    }
    requests.add(slimmed(entry))
  }
}
