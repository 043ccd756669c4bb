import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { MAX_ENTRY } from "../../core/sizes.ts"
import { BLANK, parseJson } from "../jsonl/LineFile.ts"

/** JSON spends at most six bytes on a character of the largest entry. */
const MAX_LINE = 6 * MAX_ENTRY

/** A line that is not blank, counted from 1. */
export interface JsonLine {
  readonly line: number
  readonly value: unknown
}

/** Splits bytes before it decodes them, so that any that are not UTF-8 are refused with their line. */
export const jsonLines = <E, R, Damage>(
  input: Stream.Stream<Uint8Array | string, E, R>,
  damage: (line: number, what: string) => Damage
): Stream.Stream<JsonLine, E | Damage, R> =>
  Stream.suspend(() => {
    let pieces: Array<Uint8Array> = []
    let [line, size] = [1, 0]
    const split = (chunk: Uint8Array | string) => {
      const lines: Array<JsonLine> = []
      let bytes = typeof chunk === "string" ? Buffer.from(chunk) : chunk
      for (let end = bytes.indexOf(0x0a); end !== -1; end = bytes.indexOf(0x0a)) {
        lines.push({ line: line++, value: parseJson(Buffer.concat([...pieces, bytes.subarray(0, end)])) })
        bytes = bytes.subarray(end + 1)
        pieces = []
        size = 0
      }
      // The source may use its buffer again.
      pieces.push(Buffer.from(bytes))
      size += bytes.length
      if (size > MAX_LINE) return Effect.fail(damage(line, `this line is longer than ${MAX_LINE} bytes`))
      return Effect.succeed(lines.filter(({ value }) => value !== BLANK))
    }
    return Stream.concat(input, Stream.succeed("\n")).pipe(
      Stream.mapEffect(split),
      Stream.flattenIterable,
      Stream.tap((each) =>
        each.value === undefined ? Effect.fail(damage(each.line, "this line is not JSON in UTF-8")) : Effect.void
      )
    )
  })
