/** Colour and layout. A line that is made here is safe to print only if the text that went into it was. */
import stringWidth from "string-width"
import wrapAnsi from "wrap-ansi"
import { styleText } from "node:util"

export type Style = "bold" | "dim" | "italic" | "underline" | "strikethrough" | "red" | "green" | "yellow" | "cyan"

export type Lines = ReadonlyArray<string>

/** The room that there is, and whether it has colours. */
export interface Look {
  readonly width: number
  readonly hasColors: boolean
}

/** However deep a text is indented, it gets this many columns. */
const NARROWEST = 8

export const paint = ({ hasColors }: Look, text: string, ...styles: ReadonlyArray<Style>) =>
  hasColors && text !== ""
    ? styles.reduce((inner, style) => styleText(style, inner, { validateStream: false }), text)
    : text

export const narrower = (look: Look, by: number): Look => ({ ...look, width: Math.max(look.width - by, NARROWEST) })

/** A tab's width depends on where it lands. */
export const untabbed = (text: string) => text.replaceAll("\t", "    ")

/** Breaks prose between its words. */
export const wrap = ({ width }: Look, text: string): Lines =>
  wrapAnsi(untabbed(text), width, { hard: true }).split("\n")

const graphemes = new Intl.Segmenter()

/** Breaks one line of unpainted text wherever a row is full, and loses no blank. */
export const chop = ({ width }: Look, line: string): Lines => {
  if (line.length <= width && stringWidth(line) <= width) return [line]
  const rows = [""]
  let used = 0
  for (const { segment } of graphemes.segment(line)) {
    const size = stringWidth(segment)
    if (used + size > width) used = (rows.push(""), 0)
    rows[rows.length - 1] += segment
    used += size
  }
  return rows
}

/** The start of one line of unpainted text. */
export const fit = (look: Look, line: string) =>
  line.length <= 4 * look.width && stringWidth(line) <= look.width
    ? line
    : `${chop({ ...look, width: look.width - 1 }, line.slice(0, 4 * look.width))[0]}…`

/** Puts a mark before the first line, and indents the others to match. */
export const hang = (mark: string, lines: Lines): Lines => {
  const indent = " ".repeat(stringWidth(mark))
  return lines.map((line, at) => (at === 0 ? mark + line : line && indent + line))
}

/** Prose after a mark. */
export const marked = (look: Look, mark: string, text: string) =>
  hang(`${mark} `, wrap(narrower(look, stringWidth(mark) + 1), text))

/** One line of prose, whose rows all keep its indentation. */
export const indented = (look: Look, line: string) => {
  const indent = /^ */.exec(untabbed(line))![0].slice(0, Math.max(look.width - NARROWEST, 0))
  return hang(indent, wrap({ ...look, width: look.width - indent.length }, line))
}

export const padded = (text: string, width: number) => text + " ".repeat(Math.max(0, width - stringWidth(text)))

export const widest = (lines: Lines) => lines.reduce((most, line) => Math.max(most, stringWidth(line)), 0)
