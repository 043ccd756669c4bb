/** What the chat has on its screen, and the frame that this makes. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { brief } from "../../render/text.ts"
import type { Gauges } from "../gauges.ts"
import { footer } from "../render/footer.ts"
import { fit, type Lines, type Look, paint, widest, wrap } from "../render/look.ts"
import { FRAME_MILLIS, spinner, type TurnView } from "../render/TurnView.ts"
import { Editor } from "./Editor.ts"
import { type Frame, Screen } from "./Screen.ts"

/** A question that has the keyboard. It has an editor of its own, and the draft waits. */
export interface Question {
  readonly prompt: string
  readonly hint: (look: Look) => Lines
  /** What it is about, in at most `room` lines. They are drawn with the prompt, so nothing can come between the two. */
  readonly subject?: ((look: Look, room: number) => Lines) | undefined
  readonly editor: Editor
  readonly answer: (line: string) => void
}

/** The least time between two frames. */
const REST = "16 millis"

/** The live lines around a turn's own: its status, and the blank ones. */
const AROUND_TURN = 4

export class Display {
  readonly screen = new Screen()
  draft = new Editor()
  question: Question | undefined
  turn: TurnView | undefined
  /** The command that is running, if it takes a while. */
  working: string | undefined
  /** Messages that were sent during a turn, and that it has not yet heard. */
  unheard: ReadonlyArray<{ readonly key: string; readonly text: string }> = []
  /** In place of the footer, until the next key. */
  hint: ((look: Look) => Lines) | undefined
  /** The model and the session. */
  about: () => Lines = () => []
  gauges: Gauges | undefined
  /** When the last key was pressed. */
  typedAt = -Infinity

  get look() {
    return this.screen.look
  }

  /** Makes a change, and has it drawn. */
  set(change: Partial<Pick<Display, "question" | "turn" | "working" | "unheard" | "gauges">> = {}) {
    return Effect.sync(() => void (Object.assign(this, change), this.screen.stale.openUnsafe()))
  }

  print(render: (look: Look) => Lines, group?: string) {
    return Effect.sync(() => this.screen.print(render(this.look), group))
  }

  /** Draws whenever something has changed, and steadily while a spinner turns. */
  readonly run = Effect.suspend(() => {
    const { stale } = this.screen
    const isSpinning = (this.turn ?? this.working) !== undefined && this.question === undefined
    return isSpinning ? Effect.asVoid(Effect.timeoutOption(stale.await, FRAME_MILLIS)) : stale.await
  }).pipe(
    Effect.andThen(Clock.currentTimeMillis),
    Effect.map((now) => {
      const frame = this.#frame(now)
      this.screen.stale.closeUnsafe()
      this.screen.draw(frame)
    }),
    Effect.andThen(Effect.sleep(REST)),
    Effect.forever
  )

  #footer(look: Look): Lines {
    if (this.question !== undefined) return this.question.hint(look)
    if (this.hint !== undefined) return this.hint(look)
    return footer(look, this.about(), this.gauges)
  }

  #frame(now: number): Frame {
    const { look, question, turn } = this
    const { height } = this.screen
    const faint = (text: string, by = 0) => paint(look, fit({ ...look, width: look.width - by }, text), "dim")
    const prompt = question ? paint(look, `${question.prompt} `, "bold", "yellow") : paint(look, "› ", "bold", "cyan")
    const input = (question?.editor ?? this.draft).frame(look, prompt, Math.ceil(height / 2))
    const below = this.#footer(look).slice(0, Math.max(0, height - input.lines.length - (question?.subject ? 4 : 1)))

    const doing = question ? undefined : (turn?.status(now) ?? this.working)
    const room = height - input.lines.length - below.length
    const drawn = turn?.draw(now, room - AROUND_TURN) ?? []
    const changing = drawn.flatMap((line) => (widest([line]) > look.width ? wrap(look, line) : line))
    const subject = question?.subject?.(look, room - 1) ?? []
    const above = [
      ...(changing.length > 0 && !question ? ["", ...changing] : []),
      ...(doing === undefined ? [] : ["", `${spinner(look, now)} ${faint(`${doing} · Esc interrupts`, 2)}`]),
      ...(question ? [] : this.unheard).map(({ text }) => faint(`↳ ${brief(text)}`)),
      ...(subject.length > 0 ? ["", ...subject] : []),
      ""
    ].slice(input.lines.length + below.length - height)
    return { lines: [...above, ...input.lines, ...below], row: above.length + input.row, column: input.column }
  }
}
