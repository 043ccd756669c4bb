/** A turn's events as a person reads them: the answer on standard output, and all else on standard error. */
import type { ErrorEvent, StreamEvent } from "../../core/StreamEvent.ts"
import { brief, oneLine, printable, wordsOf } from "./text.ts"

/** Something to write, and where. */
export interface Write {
  readonly to: "stdout" | "stderr"
  readonly text: string
}

/** Half of a CRLF or of a surrogate pair, which the next delta may complete. */
const UNFINISHED = /[\r\uD800-\uDBFF]$/

/**
 * With `isLive`, the answer is written as it arrives. Without, each reply is held until it is whole: a pipe cannot
 * take back the text of an attempt that fails.
 */
export class TurnRenderer {
  readonly #isLive: boolean
  #writes: Array<Write> = []
  /** The stream whose last line is not ended. */
  #midLine: Write["to"] | undefined
  #held = { stdout: "", stderr: "" }
  /** The text of the attempt in progress, and of the last reply that was whole. */
  #attempt = ""
  #lastReply = ""

  constructor(options: { readonly isLive: boolean }) {
    this.#isLive = options.isLive
  }

  /** What to write for an event. */
  take(event: StreamEvent): ReadonlyArray<Write> {
    switch (event.kind) {
      case "text":
        this.#attempt += event.delta
        this.#stream("stdout", event.delta)
        break
      case "reasoning":
        this.#stream("stderr", event.delta)
        break
      case "usage":
        this.#settle()
        break
      case "tool_call":
        this.#note(`→ ${brief(event.name)} ${brief(JSON.stringify(event.arguments))}`)
        break
      case "tool_result":
        this.#note(`← ${brief(event.name)} ${event.status}: ${brief(wordsOf(event.content))}`)
        break
      case "error":
        this.#discard(event)
        break
      case "final":
        if (this.#attempt !== "") this.#settle()
        // A plugin may answer with no deltas at all. The text of a turn that waits is its reason, and no answer.
        if (event.status !== "waiting" && !this.#lastReply.endsWith(event.text)) this.#write("stdout", event.text)
        this.#endLine()
    }
    return this.#writes.splice(0)
  }

  /** What to write when the turn is over, however it ended. */
  close(): ReadonlyArray<Write> {
    this.#endLine()
    return this.#writes.splice(0)
  }

  #stream(to: Write["to"], delta: string) {
    const text = this.#held[to] + delta
    const isHeld = to === "stdout" && !this.#isLive
    const ready = isHeld ? 0 : text.length - Number(UNFINISHED.test(text))
    this.#held[to] = text.slice(ready)
    this.#write(to, text.slice(0, ready))
  }

  #settle() {
    for (const to of ["stderr", "stdout"] as const) this.#write(to, this.#held[to])
    this.#endLine()
    this.#lastReply = this.#attempt
    this.#forget()
  }

  #discard({ error, retrying }: ErrorEvent) {
    const wasShown = this.#isLive && this.#attempt !== ""
    this.#forget()
    // A server that cannot be reached is soon given up, and the command's last line then says so.
    if (!retrying || (error.reason === "network" && !wasShown)) return
    this.#note(`Trying again${wasShown ? "; disregard the unfinished reply above" : ""}. ${oneLine(error.message)}`)
  }

  #forget() {
    this.#attempt = ""
    this.#held = { stdout: "", stderr: "" }
  }

  #note(line: string) {
    this.#endLine()
    this.#writes.push({ to: "stderr", text: `${line}\n` })
  }

  #write(to: Write["to"], text: string) {
    if (text === "") return
    if (this.#midLine !== to) this.#endLine()
    this.#writes.push({ to, text: printable(text) })
    this.#midLine = text.endsWith("\n") ? undefined : to
  }

  #endLine() {
    if (this.#midLine !== undefined) this.#writes.push({ to: this.#midLine, text: "\n" })
    this.#midLine = undefined
  }
}
