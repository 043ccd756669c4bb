/** A draft of several lines. `node:readline` does the editing and the history, and draws nothing. */
import stringWidth from "string-width"
import { createInterface, type Interface } from "node:readline"
import { PassThrough } from "node:stream"
import { printable } from "../../render/text.ts"
import { chop, hang, type Look, narrower, untabbed } from "../render/look.ts"
import type { Key } from "./keys.ts"
import type { Frame } from "./Screen.ts"

/** Stands for a line break, at which readline would end its line. */
const BREAK = "\v"

const encode = (text: string) => text.replace(/\r\n|[\r\n\u2028\u2029]/g, BREAK)
const decode = (line: string) => line.replaceAll(BREAK, "\n")

/** No screen shows more than this on either side of the cursor. */
const IN_SIGHT = 4000

/** A paste with more lines or characters than this is folded. */
const [PASTE_LINES, PASTE_LENGTH] = [10, 1000]

/** A folded paste is one character of private use, so that it is moved over and deleted whole. */
const FIRST_FOLD = 0x10_8000
const FOLD = /[\u{108000}-\u{10FFFD}]/gu

const labelOf = (paste: string) => {
  const lines = paste.trimEnd().split("\n").length
  return `[Pasted ${lines > 1 ? `${lines} lines` : `${paste.length} characters`}]`
}

export const HISTORY_SIZE = 1000

export class Editor {
  readonly #readline: Interface
  readonly #pastes = new Map<string, string>()

  /** The history has the latest last. */
  constructor(history: ReadonlyArray<string> = []) {
    this.#readline = createInterface({
      input: new PassThrough(),
      terminal: true,
      history: history.map(encode).toReversed(),
      historySize: HISTORY_SIZE,
      removeHistoryDuplicates: true
    })
  }

  /** The draft, with each long paste folded. */
  get text() {
    return decode(this.#readline.line)
  }

  /** Replaces the draft, and puts the cursor at its end. */
  set text(text: string) {
    const line = encode(text)
    Object.assign(this.#readline, { line, cursor: line.length })
  }

  get beforeCursor() {
    return decode(this.#readline.line.slice(0, this.#readline.cursor))
  }

  set beforeCursor(text: string) {
    const [start, { cursor, line }] = [encode(text), this.#readline]
    Object.assign(this.#readline, { line: start + line.slice(cursor), cursor: start.length })
  }

  /** Gives the draft, with its pastes whole, if the key sends it. */
  press({ name, text, raw }: Key): string | undefined {
    const readline = this.#readline
    const { line, cursor } = readline
    const startOf = (at: number) => (at === 0 ? 0 : line.lastIndexOf(BREAK, at - 1) + 1)
    const endOf = (at: number) => (line.includes(BREAK, at) ? line.indexOf(BREAK, at) : line.length)
    const [start, end] = [startOf(cursor), endOf(cursor)]
    const moveTo = (at: number) => void Object.assign(readline, { cursor: at })
    /** To the same place in another line, counting whole characters. */
    const moveInto = (from: number) => {
      const place = Array.from(line.slice(start, cursor)).length
      return moveTo(
        from +
          Array.from(line.slice(from, endOf(from)))
            .slice(0, place)
            .join("").length
      )
    }

    if (name === "paste") return this.#paste(decode(encode(text ?? "")))
    if (name === "enter" || name === "meta-return") return this.#insert(BREAK)
    if (name === "return" && line[cursor - 1] === "\\")
      return (readline.write(null, { name: "backspace" }), this.#insert(BREAK))
    if (name === "return") return (readline.write(null, { name: "return" }), this.#unfolded(decode(line)))
    if (name === "home" || name === "ctrl-a") return moveTo(start)
    if (name === "end" || name === "ctrl-e") return moveTo(end)
    if (name === "up" && start > 0) return moveInto(startOf(start - 1))
    if (name === "down" && end < line.length) return moveInto(end + 1)
    // With these, readline would close itself or stop the process.
    if (name === "ctrl-c" || name === "ctrl-z" || (name === "ctrl-d" && line === "")) return undefined
    readline.write(text === undefined ? null : encode(text), raw)
    return undefined
  }

  /** The rows around the cursor, after a prompt. */
  frame(look: Look, prompt: string, height: number): Frame {
    const { line, cursor } = this.#readline
    const room = narrower(look, stringWidth(prompt))
    const rowsOf = (text: string) =>
      this.#unfolded(text, labelOf)
        .split(BREAK)
        .flatMap((each) => chop(room, untabbed(printable(each))))
    const before = line.slice(Math.max(0, cursor - IN_SIGHT), cursor)
    const [upToCursor, all] = [rowsOf(before), rowsOf(before + line.slice(cursor, cursor + IN_SIGHT))]
    const first = Math.max(0, upToCursor.length - height)
    return {
      lines: hang(prompt, all.slice(first, first + height)),
      row: upToCursor.length - 1 - first,
      column: stringWidth(prompt) + stringWidth(upToCursor.at(-1)!)
    }
  }

  #unfolded(text: string, show = (paste: string) => paste) {
    return text.replace(FOLD, (fold) => (this.#pastes.has(fold) ? show(this.#pastes.get(fold)!) : fold))
  }

  #paste(text: string) {
    if (text.length <= PASTE_LENGTH && text.trimEnd().split("\n").length <= PASTE_LINES)
      return this.#insert(encode(text))
    const fold = String.fromCodePoint(FIRST_FOLD + this.#pastes.size)
    this.#pastes.set(fold, text)
    return this.#insert(fold)
  }

  #insert(text: string) {
    this.#readline.write(text, {})
    return undefined
  }
}
