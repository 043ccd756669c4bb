/** Checks a whole tape against as much of the six laws as a tape can show. */
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { Entry } from "../Entry.ts"
import { kinds, briefError } from "../Tape.ts"
import type { StoredEntry } from "../TapeStore.ts"
import { oneResult, startsAsApproved, startsOnce } from "./calls.ts"
import type { Law, Violation } from "./Law.ts"
import { requestsExtend } from "./prefix.ts"
import { consumedOnce, oneTurnAtATime, oneTurnForAKey } from "./turns.ts"

const refersBack: Law = (broken) => {
  const hidable = new Set<number>()
  return (entry) => {
    if (entry.kind === "message" || entry.kind === "anchor") hidable.add(entry.position)
    if (entry.kind === "hidden" && !hidable.has(entry.target)) {
      broken(1, `This hides entry ${entry.target}, which is no earlier message or anchor.`)
    }
    if (entry.kind !== "anchor") return
    const furthest = Math.max(entry.keepFrom ?? 0, entry.turnFrom ?? 0, entry.request?.position ?? 0)
    if (furthest > entry.position) broken(1, `This anchor refers to entry ${furthest}, which comes after it.`)
  }
}

const laws = [
  refersBack,
  oneResult,
  startsOnce,
  startsAsApproved,
  requestsExtend,
  oneTurnAtATime,
  consumedOnce,
  oneTurnForAKey
]

const decode = Schema.decodeUnknownResult(Entry)

/** A check that takes a tape's entries in order, and adds what they break to `violations`. */
export const makeCheck = () => {
  const violations: Array<Violation> = []
  let position = -1
  const broken = (law: Violation["law"], message: string) => void violations.push({ law, position, message })
  const checks = laws.map((law) => law(broken))
  const add = (stored: StoredEntry) => {
    const expected = position + 1
    position = stored.position
    if (position !== expected) broken(1, `Entry ${position} stands where entry ${expected} should.`)
    if (!kinds.has(stored.kind)) return
    const entry = decode(stored)
    if (Result.isFailure(entry)) broken(1, `This entry is damaged: ${briefError(entry.failure)}`)
    else for (const check of checks) check(entry.success)
  }
  return { add, violations }
}

/**
 * Checks a tape's entries against the six laws, and returns the violations in order. Neither an entry of an unknown
 * kind nor an unfinished last turn is a violation.
 */
export const violationsIn = (entries: Iterable<StoredEntry>): Array<Violation> => {
  const { add, violations } = makeCheck()
  for (const stored of entries) add(stored)
  return violations
}
