/**
 * A file of JSON lines under a header line, read from the end, so that the cost follows what is asked for and not
 * the file's size. Its methods throw: call them through `withLineFile`.
 */
import type * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { closeSync, fstatSync, openSync, readSync, statSync } from "node:fs"
import { StoreError } from "../../core/Errors.ts"
import { onDisk } from "../store/fileErrors.ts"
import { newerFormat, tapeKey, tapeName } from "../store/storeRules.ts"
import { FORMAT_VERSION, type TapeId } from "../TapeStore.ts"

const NEWLINE = 0x0a
const FIRST_CHUNK = 4096
const LARGE_CHUNK = 1 << 20

/** It drops a leading BOM, and JSON takes a trailing CR as white space. */
const utf8 = new TextDecoder("utf-8", { fatal: true })

export const BLANK = Symbol()

/** Undefined stands for bytes that are not JSON. */
export const parseJson = (bytes: Uint8Array): unknown => {
  try {
    const text = utf8.decode(bytes)
    return text.trim() === "" ? BLANK : JSON.parse(text)
  } catch {
    return undefined
  }
}

/** A line that is not blank. `end` is the offset of its newline, or of the end of the file. */
export interface Line {
  readonly start: number
  readonly end: number
  readonly value: unknown
}

export const headerLine = ({ namespace, session }: TapeId) =>
  `${JSON.stringify({ capstan: FORMAT_VERSION, namespace, session })}\n`

export class LineFile {
  readonly path: string
  readonly size: number
  /** The tape that the header names. */
  readonly tape: TapeId
  /** Where the header ends. */
  readonly bodyStart: number
  readonly #fd: number

  constructor(path: string, fd: number) {
    this.path = path
    this.#fd = fd
    this.size = fstatSync(fd).size
    const { start, end, value } = this.#firstLine()
    const { capstan, namespace, session } = Predicate.isObject(value) ? value : {}
    if (Predicate.isNumber(capstan) && capstan > FORMAT_VERSION) throw newerFormat(path, capstan)
    if (!Predicate.isNumber(capstan) || !Predicate.isString(namespace) || !Predicate.isString(session)) {
      throw this.damage(start, "this is not the header of a Capstan tape in UTF-8")
    }
    this.tape = { namespace, session }
    this.bodyStart = end
  }

  bytes(start: number, end: number) {
    const buffer = Buffer.alloc(end - start)
    for (let filled = 0, count = -1; filled < buffer.length && count !== 0; filled += count) {
      count = readSync(this.#fd, buffer, filled, buffer.length - filled, start + filled)
    }
    return buffer
  }

  #firstLine(): Line {
    for (let start = 0, chunk = FIRST_CHUNK; ;) {
      const bytes = this.bytes(start, Math.min(start + chunk, this.size))
      const newline = bytes.indexOf(NEWLINE)
      if (newline === -1 && start + chunk < this.size) {
        chunk *= 2
        continue
      }
      const end = start + (newline === -1 ? bytes.length : newline)
      const value = parseJson(bytes.subarray(0, end - start))
      if (value !== BLANK || newline === -1) return { start, end, value }
      start = end + 1
    }
  }

  /** The lines between the header and `end`, the last one first. */
  *linesBefore(end: number): Generator<Line, void> {
    let offset = end
    let buffer = Buffer.alloc(0)
    let chunk = FIRST_CHUNK
    while (offset + buffer.length > this.bodyStart) {
      const newline = buffer.lastIndexOf(NEWLINE)
      if (newline === -1 && offset > this.bodyStart) {
        const from = Math.max(this.bodyStart, offset - Math.max(chunk, buffer.length))
        buffer = Buffer.concat([this.bytes(from, offset), buffer])
        offset = from
        chunk = Math.min(chunk * 2, LARGE_CHUNK)
        continue
      }
      const value = newline + 1 === buffer.length ? BLANK : parseJson(buffer.subarray(newline + 1))
      if (value !== BLANK) yield { start: offset + newline + 1, end: offset + buffer.length, value }
      buffer = buffer.subarray(0, Math.max(newline, 0))
    }
  }

  /** The file's bytes in pieces, each overlapping the next by `overlap`. */
  *#chunks(end: number, overlap = 0) {
    for (let start = 0; start < end; start += LARGE_CHUNK) {
      yield this.bytes(start, Math.min(start + LARGE_CHUNK + overlap, end))
    }
  }

  includes(text: string) {
    const needle = Buffer.from(text)
    for (const chunk of this.#chunks(this.size, needle.length)) if (chunk.includes(needle)) return true
    return false
  }

  /** Names the line at this offset, as `path:line`. */
  locate(offset: number) {
    let line = 1
    for (const chunk of this.#chunks(offset)) {
      for (let index = chunk.indexOf(NEWLINE); index !== -1; index = chunk.indexOf(NEWLINE, index + 1)) line++
    }
    return `${this.path}:${line}`
  }

  damage(offset: number, what: string) {
    const message = `${this.locate(offset)}: ${what}. Mend that line, or restore the file from a backup.`
    return new StoreError({ reason: "corrupt", message })
  }

  /** How the file ends, given that what was written whole ends at `end`. */
  ending(end: number, tornAt: number | undefined): Ending {
    if (tornAt === undefined) return { size: this.size, newline: this.bytes(this.size - 1, this.size)[0] === NEWLINE }
    return { size: end + 1, newline: true, torn: { where: this.locate(tornAt), bytes: this.bytes(tornAt, this.size) } }
  }
}

/** The part of a file to keep, whether it ends in a newline, and what an unfinished write left after it. */
export interface Ending {
  readonly size: number
  readonly newline: boolean
  readonly torn?: { readonly where: string; readonly bytes: Uint8Array }
}

/** Reads from a file, which must be the given tape's if one is given. A missing file gives undefined. */
export const withLineFile = <A>(
  path: string,
  tape: TapeId | undefined,
  read: (file: LineFile) => A
): Effect.Effect<A | undefined, StoreError> =>
  onDisk(path, () => {
    if (statSync(path, { throwIfNoEntry: false }) === undefined) return undefined
    const fd = openSync(path, "r")
    try {
      const file = new LineFile(path, fd)
      if (tape && tapeKey(file.tape) !== tapeKey(tape)) {
        throw file.damage(file.bodyStart, `the header names ${tapeName(file.tape)}, not ${tapeName(tape)}`)
      }
      return read(file)
    } finally {
      closeSync(fd)
    }
  })
