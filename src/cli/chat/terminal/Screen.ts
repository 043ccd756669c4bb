/** The terminal: printed lines scroll away as any program's do, and a few live ones below them are drawn over. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import stringWidth from "string-width"
import { stripVTControlCharacters } from "node:util"
import type { Lines, Look } from "../render/look.ts"
import { note } from "../render/parts.ts"
import type { Page } from "../render/TurnView.ts"

/** The live lines, none wider than the screen and fewer than it is high, and where the cursor is among them. */
export interface Frame {
  readonly lines: Lines
  readonly row: number
  readonly column: number
}

const EMPTY: Frame = { lines: [""], row: 0, column: 0 }

const csi = (code: string) => `\x1b[${code}`
const [PASTE_ON, PASTE_OFF] = [csi("?2004h"), csi("?2004l")]
const [BEGIN, END] = [csi("?2026h") + csi("?25l"), csi("?25h") + csi("?2026l")]
/** From the top left corner, a plain "erase below" would have some terminals copy the screen to their history. */
const ERASE_BELOW = `\r${csi("K")}${csi("C")}${csi("J")}\r`
const down = (rows: number) => (rows === 0 ? "" : csi(`${Math.abs(rows)}${rows < 0 ? "A" : "B"}`))

const { stdin, stdout, stderr } = process

export class Screen implements Page {
  /** Open when there is something new to draw. */
  readonly stale = Latch.makeUnsafe(true)
  readonly #unwritten: Array<string> = []
  #group: string | undefined
  #frame = EMPTY
  #columns = 0

  /** The last column is left free: terminals differ in what they do after it. */
  get look(): Look {
    return { width: Math.max((stdout.columns || 80) - 1, 12), hasColors: stdout.hasColors() }
  }

  get height() {
    return Math.max((stdout.rows || 24) - 1, 3)
  }

  print(lines: Lines, group?: string) {
    if (lines.length === 0) return
    if (group === undefined || group !== this.#group) this.#unwritten.push("")
    for (const line of lines) this.#unwritten.push(line)
    this.#group = group
    this.stale.openUnsafe()
  }

  /** Writes what has been printed, and the live lines from the first that has changed. */
  draw(next: Frame) {
    const { lines, row, column } = this.#frame
    const columns = stdout.columns || 80
    const printed = this.#unwritten.splice(0)
    const last = Math.min(lines.length, next.lines.length) - 1
    const canKeep = printed.length === 0 && columns === this.#columns
    const kept = canKeep ? lines.findIndex((line, at) => at === last || line !== next.lines[at]) : 0
    // A terminal that is made narrower folds the lines that it has.
    const above = lines.slice(0, row).reduce((rows, line) => rows + (Math.ceil(stringWidth(line) / columns) || 1), 0)
    const toStart = down(kept - above - Math.floor(column / columns))
    const toCursor = down(next.row - (next.lines.length - 1)) + csi(`${next.column + 1}G`)
    stdout.write(BEGIN + toStart + ERASE_BELOW + [...printed, ...next.lines.slice(kept)].join("\r\n") + toCursor + END)
    this.#frame = next
    this.#columns = columns
  }

  clear() {
    stdout.write(csi("H") + csi("2J"))
    this.#frame = EMPTY
  }

  /** Stops the process as Ctrl-Z does, which a raw terminal leaves to it. */
  suspend() {
    if (process.platform === "win32") return
    this.#leave()
    process.kill(0, "SIGTSTP")
    this.#enter()
  }

  #enter() {
    stdin.setRawMode(true)
    stdout.write(PASTE_ON)
  }

  readonly #leave = () => {
    this.draw(EMPTY)
    stdout.write(PASTE_OFF)
    stdin.setRawMode(false)
  }

  /** Takes the terminal for the scope. Logs, and whatever plugins write to standard error, are printed in their turn. */
  readonly open = Effect.acquireRelease(
    Effect.sync(() => {
      const { write } = stderr
      const resized = () => void this.stale.openUnsafe()
      const printing = (text: string | Uint8Array, ...rest: ReadonlyArray<unknown>) => {
        const plain = stripVTControlCharacters(Buffer.from(text).toString()).trimEnd()
        if (plain !== "") this.print(note(this.look, plain), "log")
        for (const done of rest) if (typeof done === "function") done()
        return true
      }
      this.#enter()
      if (stderr.isTTY) stderr.write = printing
      stdout.on("resize", resized)
      // A terminal that has gone refuses to change its mode, and says so as an event.
      stdin.on("error", () => {})
      const restore = () => {
        process.off("exit", restore)
        stdout.off("resize", resized)
        stderr.write = write
        this.#leave()
      }
      process.on("exit", restore)
      return restore
    }),
    (restore) => Effect.sync(restore)
  )
}
