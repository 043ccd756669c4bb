/** A turn's events as a person reads them: the answer on standard output, and all else on standard error. */
import { contentAsText } from "../../builtin/wording.ts"
import type { ErrorEvent, StreamEvent } from "../../core/StreamEvent.ts"
import { brief, oneLine, printable } from "./text.ts"

/** Something to write, and where. */
export interface Write {
  readonly to: "stdout" | "stderr"
  readonly text: string
}

export const TRUNCATED = "The answer was cut off by the output limit. Raise --max-tokens to get more."
export const WAS_INTERRUPTED = "The reply was interrupted here."
export const REFUSAL = "The model refused, or the provider's content filter ended its reply."

/** `wasShown` says that part of the failed attempt's text is on the screen. */
export const retryNotice = ({ error, waitMs = 0, fallback }: ErrorEvent, wasShown: boolean) => {
  const when = waitMs > 2500 ? ` in ${Math.round(waitMs / 1000)} s` : ""
  const next = fallback === undefined ? `Trying again${when}` : `Falling back to ${oneLine(fallback)}`
  return `${next}${wasShown ? "; disregard the unfinished reply above" : ""}. ${oneLine(error.message)}`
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
  #isCutOff = false
  #unwritten = ""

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
        // The next reply may go on from one that was cut off, even in the middle of a word.
        this.#settle(event.finish === "length")
        if (event.finish === "refusal" && event.agent === undefined) this.#note(REFUSAL)
        break
      case "tool_call":
        this.#flush()
        this.#note(`→ ${brief(event.name)} ${brief(JSON.stringify(event.arguments))}`)
        break
      case "tool_result":
        this.#note(`← ${brief(event.name)} ${event.status}: ${brief(contentAsText(event.content))}`)
        break
      case "error":
        this.#discard(event)
        break
      case "final":
        if (this.#attempt !== "") this.#settle()
        this.#flush()
        // A plugin may answer with no deltas at all. The text of a turn that waits is its reason, and no answer.
        if (event.status !== "waiting" && !this.#lastReply.endsWith(event.text)) this.#write("stdout", event.text)
        this.#endLine()
        if (event.truncated) this.#note(TRUNCATED)
    }
    return this.#writes.splice(0)
  }

  /** What to write when the turn is over, however it ended. */
  close(): ReadonlyArray<Write> {
    this.#flush()
    return this.#writes.splice(0)
  }

  /** What to write after that if a reply was under way. A pipe gets no half of an answer, so its text goes beside it. */
  unfinished(): ReadonlyArray<Write> {
    if (this.#attempt.trim() !== "") {
      if (!this.#isLive) this.#write("stderr", this.#attempt)
      this.#note(WAS_INTERRUPTED)
    }
    return this.#writes.splice(0)
  }

  #stream(to: Write["to"], delta: string) {
    const text = this.#held[to] + delta
    const isHeld = to === "stdout" && !this.#isLive
    const ready = isHeld ? 0 : text.length - Number(UNFINISHED.test(text))
    this.#held[to] = text.slice(ready)
    this.#write(to, text.slice(0, ready))
  }

  /** In a pipe, text that was cut off waits for the rest, so that nothing comes between the two. */
  #settle(isCutOff = false) {
    this.#write("stderr", this.#held.stderr)
    this.#unwritten += this.#held.stdout
    this.#lastReply = (this.#isCutOff ? this.#lastReply : "") + this.#attempt
    this.#isCutOff = isCutOff
    this.#forget()
    if (!isCutOff) this.#flush()
  }

  #flush() {
    this.#write("stdout", this.#unwritten)
    this.#unwritten = ""
    this.#endLine()
  }

  #discard(event: ErrorEvent) {
    const { error, retrying } = event
    const wasShown = this.#isLive && this.#attempt !== ""
    this.#forget()
    // A server that cannot be reached is soon given up, and the command's last line then says so.
    if (!retrying || (error.reason === "network" && !wasShown && event.fallback === undefined)) return
    this.#note(retryNotice(event, wasShown))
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
