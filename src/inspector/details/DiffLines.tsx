/** The lines of a unified diff, with the words marked that differ between removed lines and the added ones after them. */
import * as TextDiff from "effect/TextDiff"
import type { ComponentChild } from "preact"
import { useMemo } from "preact/hooks"

const KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" }

const CHANGE = /((?:^-.*\n)+(?:^\+.*\n)+)/m

/** Lines that share less than this of the shorter side are simply different, and marks would not help. */
const LEAST_SHARED = 0.4

const linesOf = (text: string) => text.match(/[^\n]*\n/g) ?? []

const plain = (text: string) => linesOf(text).map((line) => <span class={KINDS[line[0]!]}>{line}</span>)

/** Scripts that put no space between words are compared a character at a time. */
const wordsOf = (text: string) =>
  text.match(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{M}\p{N}_]+|[^]/gu) ?? []

const side = (edits: ReadonlyArray<TextDiff.Edit<string>>, sign: "-" | "+") => {
  const lines: Array<Array<ComponentChild>> = [[]]
  for (const { _tag, items } of edits) {
    if (_tag === (sign === "-" ? "Insert" : "Delete")) continue
    for (const [index, text] of items.join("").split("\n").entries()) {
      if (index > 0) lines.push([])
      lines.at(-1)!.push(_tag === "Equal" || text === "" ? text : <mark>{text}</mark>)
    }
  }
  return lines.map((pieces) => <span class={KINDS[sign]}>{[sign, ...pieces, "\n"]}</span>)
}

const marked = (change: string) => {
  const textOf = (sign: string) =>
    linesOf(change)
      .flatMap((line) => (line[0] === sign ? line.slice(1, -1) : []))
      .join("\n")
  const [before, after] = [textOf("-"), textOf("+")]
  const edits = TextDiff.diff<string>(wordsOf(before), wordsOf(after), { maxEdits: 200 })
  const shared = edits.flatMap(({ _tag, items }) => (_tag === "Equal" ? items : [])).join("").length
  return shared < LEAST_SHARED * Math.min(before.length, after.length)
    ? plain(change)
    : [...side(edits, "-"), ...side(edits, "+")]
}

export const DiffLines = ({ text }: { text: string }) => (
  <>
    {useMemo(() => `${text}\n`.split(CHANGE).flatMap((run, index) => (index % 2 ? marked(run) : plain(run))), [text])}
  </>
)
