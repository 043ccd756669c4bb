/** A turn's events as the chat shows them: what is settled is printed, and the rest is drawn until it is. */
import { contentAsText } from "../../../builtin/wording.ts"
import type {
  ErrorEvent,
  ExtraEvent,
  FinalEvent,
  Pending,
  StreamEvent,
  ToolResultEvent
} from "../../../core/StreamEvent.ts"
import { addUsage, noUsage } from "../../../core/Usage.ts"
import { brief, oneLine } from "../../render/text.ts"
import { REFUSAL, retryNotice, TRUNCATED } from "../../render/turn.ts"
import { type Lines, type Look, paint } from "./look.ts"
import { markdown, splitSettled } from "./markdown.ts"
import {
  type Call,
  callLine,
  duration,
  endedCall,
  endOfOutput,
  isLong,
  note,
  preview,
  problem,
  spending
} from "./parts.ts"

/** Where settled lines go. A blank line comes before each block, unless it is of the same `group` as the last. */
export interface Page {
  readonly look: Look
  print(lines: Lines, group?: string): void
}

interface Open extends Call {
  /** It is not known of a call that an earlier process began. */
  since: number | undefined
  ask?: "open" | "answered"
  /** The end of what it has written so far, or what its child is doing. */
  output?: string
}

const FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
export const FRAME_MILLIS = 80

const [THOUGHT_LENGTH, THOUGHT_LINES, OUTPUT_LINES] = [600, 3, 6]

/** What an event of a running call gives to show under that call, if anything. */
const outputIn = (event: StreamEvent | ExtraEvent): string | undefined => {
  if (event.kind === "child") return outputIn(event.event)
  if (event.kind === "tool_call") return `→ ${brief(`${event.name} ${JSON.stringify(event.arguments)}`)}`
  return event.kind === "progress" ? contentAsText(event.content) : undefined
}

export const spinner = (look: Look, now: number) =>
  paint(look, FRAMES[Math.floor(now / FRAME_MILLIS) % FRAMES.length]!, "cyan")

export class TurnView {
  readonly #page: Page
  readonly #started: number
  readonly #calls = new Map<string, Open>()
  /** The text of the attempt in progress, the end of it that is not printed, and the last reply that was whole. */
  #attempt = ""
  #unsettled = ""
  #lastReply = ""
  /** How much of `#attempt` is from replies that were cut off, which no retry takes back. */
  #kept = 0
  #drawn: { readonly text: string; readonly width: number; readonly lines: Lines } | undefined
  #thought = ""
  #final: FinalEvent | undefined
  #hasFolded = false
  /** Whether running calls' output takes all the room that there is. */
  isExpanded = false
  usage = noUsage

  constructor(page: Page, now: number) {
    this.#page = page
    this.#started = now
  }

  /** Whether a model's reply has begun, and has not ended. */
  get isReplying() {
    return this.#attempt !== "" || this.#thought !== ""
  }

  take(event: StreamEvent, now: number) {
    switch (event.kind) {
      case "text":
        this.#attempt += event.delta
        this.#unsettled += event.delta
        return
      case "reasoning":
        this.#thought = (this.#thought + event.delta).slice(-THOUGHT_LENGTH).toWellFormed()
        return
      case "usage":
        this.usage = addUsage(this.usage, event)
        if (event.agent !== undefined) return
        // The next reply may go on from one that was cut off, even in the middle of a word.
        if (event.finish === "length") return void (this.#kept = this.#attempt.length)
        this.#endReply()
        return event.finish === "refusal" ? this.#page.print(note(this.#page.look, REFUSAL)) : undefined
      case "tool_call":
        this.#endReply()
        return void this.#calls.set(event.id, { ...event, since: now })
      case "tool_result":
        return this.#endCall(event, now)
      case "error":
        return event.retrying ? this.#withdraw(event) : undefined
      case "final":
        this.#endReply()
        this.#final = event
        // A plugin may answer with no deltas at all.
        if (event.status === "done" && !this.#lastReply.endsWith(event.text))
          this.#page.print(markdown(this.#page.look, event.text))
    }
  }

  get hasOutput() {
    return [...this.#calls.values()].some(({ output }) => output)
  }

  progress(event: ExtraEvent) {
    const [call, output] = [this.#calls.get(event.id), outputIn(event)]
    if (call !== undefined && output !== undefined) call.output = output
  }

  /** The time for which a call waits for a person is not its own. */
  asking(request: Pending) {
    if (request.agent === undefined) this.#calls.set(request.id, { ...request, since: undefined, ask: "open" })
  }

  answered({ id }: Pending, now: number) {
    const call = this.#calls.get(id)
    if (call === undefined) return
    Object.assign(call, { since: now, ask: "answered" })
    // The calls after it have waited too.
    const all = [...this.#calls.values()]
    for (const later of all.slice(all.indexOf(call) + 1))
      if (later.since !== undefined && !later.output) later.since = now
  }

  /** Prints the blocks that have settled, and gives what is still changing. Running calls share `height` lines. */
  draw(now: number, height = Infinity): Lines {
    const { look } = this.#page
    if (this.#drawn?.text !== this.#unsettled || this.#drawn.width !== look.width) {
      const [settled, text] = splitSettled(this.#unsettled)
      this.#page.print(markdown(look, settled))
      this.#unsettled = text
      this.#drawn = { text, width: look.width, lines: markdown(look, text) }
    }
    const thought = this.#attempt === "" && this.#thought !== "" ? note(look, oneLine(this.#thought)) : []
    const running = [...this.#calls.values()].filter(({ since }) => since !== undefined)
    const share = Math.floor((height - running.length) / running.filter(({ output }) => output).length)
    const most = Math.min(share, this.isExpanded ? Infinity : OUTPUT_LINES)
    const calls = running.flatMap((call) => [
      callLine(look, spinner(look, now), call, duration(now - call.since!)),
      ...(call.output && most > 0 ? endOfOutput(look, call.output, most) : [])
    ])
    return [...thought.slice(-THOUGHT_LINES), ...this.#drawn.lines, ...calls]
  }

  /** What it is doing, and for how long it has run. */
  status(now: number) {
    if ([...this.#calls.values()].some(({ ask }) => ask === "open")) return "A question waits until you pause"
    const doing = this.#calls.size > 0 ? "Working" : this.#attempt === "" ? "Thinking" : "Writing"
    const hint = this.hasOutput ? ` · Ctrl-O shows ${this.isExpanded ? "less" : "more"}` : ""
    return `${doing} · ${Math.floor((now - this.#started) / 1000)} s${hint}`
  }

  /** Prints how it ended. With no `final` event, it was cancelled. */
  close(now: number) {
    const { look } = this.#page
    const final = this.#final
    const isInterrupted = final === undefined && this.#attempt.trim() !== ""
    this.#endReply()
    for (const call of final?.status === "done" || final?.status === "waiting" ? [] : this.#calls.values())
      this.#page.print(
        [
          endedCall(look, call, "cancelled", call.since && now - call.since),
          ...(call.output ? endOfOutput(look, call.output, OUTPUT_LINES) : [])
        ],
        "calls"
      )
    if (final?.error !== undefined) this.#page.print(problem(look, final.error.message))
    if (final?.truncated) this.#page.print(problem(look, TRUNCATED))
    if (final?.status === "waiting") this.#page.print(note(look, `The turn waits: ${final.text}`))
    const time = `${final === undefined ? "Cancelled after " : ""}${duration(now - this.#started)}`
    const spent = spending(final?.usage ?? this.usage, final?.cost)
    const parts = [time, isInterrupted && "reply interrupted", ...spent, this.#hasFolded && "Ctrl-O expands"]
    this.#page.print(note(look, parts.filter(Boolean).join(" · ")))
  }

  #endReply() {
    this.#page.print(markdown(this.#page.look, this.#unsettled))
    this.#lastReply = this.#attempt || this.#lastReply
    this.#attempt = this.#unsettled = this.#thought = ""
    this.#kept = 0
  }

  /** What is only drawn is taken back. What has been printed cannot be, and is marked. */
  #withdraw(event: ErrorEvent) {
    const lost = this.#attempt.slice(this.#kept).replaceAll("\r\n", "\n")
    const wasPrinted = lost.trim().length > this.#unsettled.trim().length
    this.#attempt = this.#attempt.slice(0, this.#kept)
    this.#unsettled = this.#unsettled.slice(0, Math.max(0, this.#unsettled.length - lost.length))
    this.#thought = ""
    this.#page.print(note(this.#page.look, `↻ ${retryNotice(event, wasPrinted)}`), "retries")
  }

  #endCall(result: ToolResultEvent, now: number) {
    const { look } = this.#page
    const call = this.#calls.get(result.id)
    this.#calls.delete(result.id)
    this.#hasFolded ||= isLong(result)
    const millis = call?.since === undefined || result.status === "denied" ? undefined : now - call.since
    const line = endedCall(look, call ?? result, result.status, millis)
    this.#page.print([line, ...preview(look, result, call?.ask !== undefined)], "calls")
  }
}
