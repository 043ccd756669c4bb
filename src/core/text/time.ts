import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { InvalidInput } from "../Errors.ts"

/** A `Date`, a `DateTime`, milliseconds since the epoch, or ISO 8601 text with its offset. */
export type Time = Date | DateTime.DateTime | number | string

const ISO = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i

/** `Date` would take a time with no offset as this machine's, and the 30th of February as a day in March. */
const isIso = (text: string) => {
  const [, day] = ISO.exec(text) ?? []
  return day !== undefined && new Date(day).toJSON()?.startsWith(day)
}

export const timeOf = (given: Time) => {
  const text = typeof given === "string" ? given.trim() : undefined
  const time = DateTime.isDateTime(given) ? DateTime.toEpochMillis(given) : new Date(text ?? given).getTime()
  if ((text === undefined || isIso(text)) && time < Date.UTC(10_000)) return Effect.succeed(Math.ceil(time))
  return Effect.fail(
    new InvalidInput({
      message: `"${String(given)}" is not a time. Give a real date and time with its offset, such as 2030-01-31T09:00:00Z.`
    })
  )
}
