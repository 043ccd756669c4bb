/** What each contribution has done to a request, so that a change between two requests can be traced to its author. */
import * as Schema from "effect/Schema"
import { hash } from "node:crypto"
import type { ModelRequest } from "./ModelRequest.ts"

const Section = Schema.Literals(["settings", "tools", "system", "messages"])
export type Section = typeof Section.Type

/** `text` stands for what was added to the section. It is empty if something was only taken out. */
export interface Edit {
  readonly by: string
  readonly section: Section
  readonly text: string
}

/** An edit as the tape records it, with a short hash in place of its text. */
export const Mark = Schema.Struct({ by: Schema.String, section: Section, hash: Schema.String })
export type Mark = typeof Mark.Type

/** The author of the first fragment of every system prompt. */
export const OWN_PROMPT = "(the agent's prompt)"

export const markOf = ({ by, section, text }: Edit): Mark => ({
  by,
  section,
  hash: hash("sha256", text).slice(0, 8)
})

/** An agent's own prompt needs no mark when nothing else has a part in the text. */
export const marksOf = (edits: ReadonlyArray<Edit>) =>
  edits.every(({ by }) => by === OWN_PROMPT) ? undefined : edits.map(markOf)

/** The contributions whose edits to a section are not the same on both sides. */
export const whoDiffers = (section: Section, was: ReadonlyArray<Mark> = [], is: ReadonlyArray<Mark> = []) => {
  const lackedBy = (others: ReadonlyArray<Mark>) => (mark: Mark) =>
    mark.section === section &&
    !others.some(({ by, section, hash }) => by === mark.by && section === mark.section && hash === mark.hash)
  return [...new Set([...is.filter(lackedBy(was)), ...was.filter(lackedBy(is))].map(({ by }) => by))]
}

/** What `after` has in place of the part of `before` that it lacks. */
const addedText = (before: string, after: string) => {
  if (after.includes(before)) return after.replace(before, "")
  let [start, end] = [0, 0]
  const most = Math.min(before.length, after.length)
  while (start < most && before[start] === after[start]) start++
  while (start + end < most && before.at(-1 - end) === after.at(-1 - end)) end++
  return after.slice(start, after.length - end)
}

const addedItems = (before: ReadonlyArray<unknown> = [], after: ReadonlyArray<unknown> = []) => {
  if (before.length === after.length && before.every((item, at) => item === after[at])) return undefined
  const known = new Set(before)
  return JSON.stringify(after.filter((item) => !known.has(item)))
}

/** The edits that turn one request, or some of its fields, into another. */
export const editsBetween = (by: string, before: Partial<ModelRequest>, after: Partial<ModelRequest>): Array<Edit> => {
  const { system = "", tools, messages, ...rest } = after
  const settings = Object.entries(rest).filter(([name, value]) => value !== Reflect.get(before, name))
  const added: Record<Section, string | undefined> = {
    settings: settings.length > 0 ? JSON.stringify(settings) : undefined,
    tools: addedItems(before.tools, tools),
    system: system === (before.system ?? "") ? undefined : addedText(before.system ?? "", system),
    messages: addedItems(before.messages, messages)
  }
  return Section.literals.flatMap((section) => {
    const text = added[section]
    return text === undefined ? [] : [{ by, section, text }]
  })
}
