import { clip } from "../../core/index.ts"

/** What a command has written and nobody has read. Past the limit, it keeps the start and the end. */
export class Output {
  readonly #half: number
  #head = ""
  #tail = ""
  #length = 0

  constructor(limit: number) {
    this.#half = Math.floor(limit / 2)
  }

  add(text: string) {
    const head = this.#length === this.#head.length ? clip(text, this.#half - this.#length) : ""
    this.#head += head
    this.#tail = (this.#tail + text.slice(head.length)).slice(-this.#half).replace(/^[\uDC00-\uDFFF]/, "")
    this.#length += text.length
  }

  /** Its last characters, which stay to be taken. */
  end(length: number) {
    const text = this.#length > this.#head.length + this.#tail.length ? this.#tail : this.#head + this.#tail
    return text
      .slice(-length)
      .replace(/^[\uDC00-\uDFFF]/, "")
      .trimEnd()
  }

  /** Gives it, and forgets it. */
  take() {
    const missing = this.#length - this.#head.length - this.#tail.length
    const text = this.#head + (missing > 0 ? `\n[${missing} characters are left out.]\n` : "") + this.#tail
    this.#head = this.#tail = ""
    this.#length = 0
    return text
  }
}
