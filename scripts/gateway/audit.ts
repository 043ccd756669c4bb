import { textOf } from "../../src/core/index.ts"
import { type Entry, violationsIn } from "../../src/tape/index.ts"
import { isTimeNote } from "../../src/tape/search/words.ts"
import { replyTo } from "./model.ts"

/**
 * What is wrong with a session's tape, given the messages that were accepted, in order. Each one's text is its key.
 * The inbox item `excused` may have ended in any way.
 */
export const audit = (
  entries: ReadonlyArray<Entry>,
  accepted: ReadonlyArray<string>,
  excused?: string
): Array<string> => {
  const found = entries.flatMap((entry) => {
    if (isTimeNote(entry)) return []
    if (entry.kind === "message") return `${entry.message.role} ${textOf(entry.message.content)}`
    if (entry.kind === "handled" && entry.key !== excused) return `${entry.status} ${entry.key}`
    return entry.kind === "dropped" ? `dropped ${entry.key}` : []
  })
  const wanted = accepted.flatMap((text) => [`user ${text}`, `assistant ${replyTo(text)}`, `done message:${text}`])
  return [...differences("tape", found, wanted), ...violationsIn(entries).map(({ message }) => message)]
}

/** Where two lists first differ. */
export const differences = (name: string, found: ReadonlyArray<string>, wanted: ReadonlyArray<string>) => {
  const at = [...wanted, undefined].findIndex((each, index) => each !== found[index])
  return at < 0 ? [] : [`The ${name} has "${found[at] ?? "nothing"}" in place of "${wanted[at] ?? "its end"}".`]
}
