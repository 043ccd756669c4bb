/** Text that only grows, as UTF-8, so that each part of it is encoded once. */
export class GrowingBytes {
  #room = Buffer.allocUnsafe(0)
  #length = 0

  /** Gives all the bytes so far. What is added later leaves them as they are. */
  add(text: string): Buffer {
    const length = this.#length + Buffer.byteLength(text)
    if (length > this.#room.length) {
      const larger = Buffer.allocUnsafe(Math.ceil(1.25 * length))
      this.#room.copy(larger, 0, 0, this.#length)
      this.#room = larger
    }
    this.#room.write(text, this.#length)
    this.#length = length
    return this.#room.subarray(0, length)
  }
}
