/** What a search compares. Every store goes by these words, so that all find the same entries. */
import * as Predicate from "effect/Predicate"
import type { StoredEntry } from "../TapeStore.ts"

/** Nothing marks where a word of these scripts ends, so each character counts as one. */
const UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"]
  .map((script) => String.raw`\p{Script=${script}}`)
  .join("")

const WORD = new RegExp(
  String.raw`[${UNSPACED}]\p{M}{0,8}|\p{Extended_Pictographic}|(?:(?![${UNSPACED}\uFE0F])[\p{L}\p{N}\p{M}]){1,64}`,
  "gu"
)

/** Case, accents and width make no difference. What is left has no ASCII but letters and digits. */
const fold = (word: string) =>
  /^\w+$/.test(word)
    ? word.toLowerCase()
    : word
        .normalize("NFKD")
        .toLowerCase()
        .replace(/[\u0300-\u036f]|[^a-z0-9\u0080-\uffff]/g, "")

/** The words of some text in NFC, with where each starts. */
export const wordsIn = (text: string) =>
  Array.from(text.matchAll(WORD), ({ 0: word, index }) => ({ word: fold(word), index })).filter(({ word }) => word)

const field = (value: unknown, name: string) => (Predicate.hasProperty(value, name) ? value[name] : undefined)

/** Whether it is the note of the time that the `schedule` built-in puts before each prompt, which is for the model alone. */
export const isTimeNote = (entry: object) => field(entry, "source") === "schedule/time"

/** A message's text or an anchor's summary, in NFC. A store's entries are not validated, so nothing is assumed. */
export const searchedText = (entry: StoredEntry) => {
  const said = entry.kind === "message" && !isTimeNote(entry) ? field(field(entry, "message"), "content") : undefined
  const texts = Array.isArray(said)
    ? said.map((part) => field(part, "type") === "text" && field(part, "text"))
    : [entry.kind === "anchor" ? field(entry, "summary") : said]
  return texts.filter(Predicate.isString).join("\n").normalize()
}

/** The word of every `hidden` entry, which no text has. */
export const HIDING = "§hidden"

/** Returns the distinct words under which a store's `search` index must find an entry. */
export const wordsOf = (entry: StoredEntry): Array<string> =>
  entry.kind === "hidden" ? [HIDING] : [...new Set(wordsIn(searchedText(entry)).map(({ word }) => word))]
