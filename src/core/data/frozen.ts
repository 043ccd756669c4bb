import { MAX_DEPTH, MAX_ENTRY } from "../sizes.ts"

const copy = (value: unknown, depth: number, room: { left: number }): unknown => {
  room.left -= typeof value === "string" ? value.length + 1 : 8
  if (room.left < 0) throw new RangeError(`it is larger than ${MAX_ENTRY} characters`)
  if (typeof value !== "object" || value === null) return value
  if (depth > MAX_DEPTH) throw new RangeError(`it is nested more than ${MAX_DEPTH} levels deep`)
  if (Array.isArray(value)) return Object.freeze(value.map((item) => copy(item, depth + 1, room)))
  if (value instanceof Date) return new Date(value)
  const prototype = Reflect.getPrototypeOf(value)
  if (prototype !== Object.prototype && prototype !== null) return value
  const result: Record<string, unknown> = {}
  for (const key of Object.keys(value)) {
    const item = copy(Reflect.get(value, key), depth + 1, room)
    if (item === undefined) continue
    // Assigning to `__proto__` would set the prototype, and lose the data.
    if (key === "__proto__") Object.defineProperty(result, key, { value: item, enumerable: true })
    else result[key] = item
  }
  return Object.freeze(result)
}

/**
 * A copy of the arrays and plain objects in a value that nobody can change, without `undefined` fields.
 * It throws a `RangeError` beyond `MAX_DEPTH` or `MAX_ENTRY`.
 */
export const frozen = <A>(value: A): A => copy(value, 0, { left: MAX_ENTRY }) as A // A copy has its original's shape.
