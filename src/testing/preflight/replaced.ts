/** Prompts, replies and results that code may replace. A tape has the original only where nothing replaced it. */
import type { Content } from "../../core/Message.ts"
import type { Entry } from "../../tape/Entry.ts"
import { resultIn } from "../replay/attempts.ts"
import { diffOf, linesOfContent } from "../replay/difference.ts"
import { type Case, unjudged } from "./findings.ts"

/** What today's code has made of the value that `entry` records. */
export interface Remade {
  readonly entry: Entry
  readonly by: ReadonlyArray<string> | undefined
  readonly content?: Content | undefined
  /** Why a real turn may make something else of it. */
  readonly doubt: string | undefined
}

export const replacersOf = (entry: Entry) => ("replacedBy" in entry && entry.replacedBy) || []

const nameOf = (entry: Entry) => {
  const result = resultIn(entry)
  return result ? `the result of "${result.name}"` : entry.kind === "model_call" ? "a reply" : "a prompt"
}

const kindOf = (entry: Entry) => (entry.kind === "model_call" ? "outcome" : "request")

const linesOf = (entry: Entry) =>
  linesOfContent(resultIn(entry)?.content ?? (entry.kind === "message" ? entry.message.content : ""))

/** For a value that was replaced when it was recorded, all that can be told is whether the code is still there. */
export const casesOfReplaced = (entries: ReadonlyArray<Entry>, isLoaded: (label: string) => boolean) =>
  entries.flatMap((entry) =>
    replacersOf(entry).map((by): Case => {
      const [of, what] = [entry.position, nameOf(entry)]
      return isLoaded(by)
        ? unjudged(`Whether ${by} still makes the same of ${what}. The original is not recorded.`, of)
        : { kind: kindOf(entry), cause: `${by} changed ${what}, and is gone.`, by, of, example: () => "" }
    })
  )

const UNNAMED = "The session was recorded by a release that did not say whether a value was the original."

export const casesOfRemade = (tape: ReadonlyArray<Entry>, { entry, by = [], content, doubt }: Remade) => {
  // The preflight's own middleware puts the recorded values back.
  const authors = replacersOf(entry).length > 0 ? [] : by.filter((each) => !each.startsWith("testing/"))
  return authors.map((by): Case => {
    const [of, change] = [entry.position, `${by} changes ${nameOf(entry)}.`]
    const isOriginal = tape.some((each) => each.position < of && each.kind === "setup" && each.namesReplacers)
    const why = isOriginal ? doubt : UNNAMED
    const example = () => (content === undefined ? "" : diffOf(linesOf(entry), linesOfContent(content)))
    return why ? unjudged(`Whether ${change} ${why}`, of) : { kind: kindOf(entry), cause: change, by, of, example }
  })
}
