import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { clip } from "../../core/index.ts"

/** The most characters of one command's unread output that are held. A command may write without end. */
export const MOST_HELD = 16_000_000
const HALF = MOST_HELD / 2
const RECENT = 2_000

/** The last characters of a text, less a half of one. */
export const endOf = (text: string, length: number) => text.slice(-length).replace(/^[\uDC00-\uDFFF]/, "")

/** What a command has written and nobody has read. Past `MOST_HELD`, it keeps the start and the end. */
export class Output {
  readonly #grown = Latch.makeUnsafe()
  #head = ""
  #tail = ""
  #recent = ""
  #length = 0

  add(text: string) {
    if (text === "") return
    const head = this.#length === this.#head.length ? clip(text, HALF - this.#length) : ""
    this.#head += head
    this.#tail += text.slice(head.length)
    // Cutting copies the text, so it is done seldom.
    if (this.#tail.length > MOST_HELD) this.#tail = endOf(this.#tail, HALF)
    this.#recent = endOf(this.#recent + text, RECENT)
    this.#length += text.length
    this.#grown.openUnsafe()
  }

  get size() {
    return this.#head.length + this.#tail.length
  }

  /** Its last characters, which stay to be taken. */
  get recent() {
    return this.#recent
  }

  /** Calls `show` with the last characters whenever there are new ones, but at most five times a second. */
  follow(show: (recent: string) => Effect.Effect<void>) {
    return this.#grown.await.pipe(
      Effect.andThen(this.#grown.close),
      Effect.flatMap(() => show(this.#recent)),
      Effect.andThen(Effect.sleep("200 millis")),
      Effect.forever
    )
  }

  /** Gives it, and forgets it. */
  take() {
    const tail = this.#length > MOST_HELD ? endOf(this.#tail, HALF) : this.#tail
    const lost = this.#length - this.#head.length - tail.length
    const note = lost > 0 ? `\n[${lost} characters are lost here, since only ${MOST_HELD} are kept.]\n` : ""
    const text = this.#head + note + tail
    this.#head = this.#tail = this.#recent = ""
    this.#length = 0
    return text
  }
}
