import * as Result from "effect/Result"
import * as Schema from "effect/Schema"

/** A typed name for one value of a turn's state. Make one with `TurnState.key` or `TurnState.durable`. */
export interface StateKey<A> {
  readonly name: string
  /** Makes the value for a state that has none under this name. */
  initial(): A
  /** Makes the record that sets this key to `value`, for a `loadState` hook to return. */
  of(value: A): Record<string, unknown>
  /** How a durable key's value is written on the tape. */
  readonly codec?: Schema.Codec<unknown, Schema.Json>
}

/** A durable value as the tape has it. Only its key knows its type, so it is decoded when it is first read. */
export class Saved {
  readonly json: Schema.Json
  constructor(json: Schema.Json) {
    this.json = json
  }
}

/** A value that brings its key along, so that it is saved though nothing reads it. */
class Keyed {
  readonly key: StateKey<unknown>
  readonly value: unknown
  constructor(key: StateKey<unknown>, value: unknown) {
    this.key = key
    this.value = value
  }
}

/** Copies what can be changed in place. Any other instance, such as an `Option`, is taken to be immutable. */
const copyOf = <A>(value: A): A => {
  if (Array.isArray(value)) return value.map(copyOf) as A
  if (value instanceof Map || value instanceof Set || value instanceof Date) return structuredClone(value)
  const isPlain = typeof value === "object" && value !== null && Reflect.getPrototypeOf(value) === Object.prototype
  return isPlain ? (Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copyOf(item)])) as A) : value
}

const plain = (value: unknown) => (value instanceof Saved ? value.json : value)

/**
 * The latest durable key of each name. No manifest declares keys, and one that only a tool's handler reads is never
 * seen by a preflight, which runs no handler.
 */
export const durableKeys = new Map<string, StateKey<unknown>>()

/** Names may be made from data, so only this many are remembered. */
const MOST_KEYS = 1_000

/** The writable state that every stage of one turn shares. Each turn starts with a fresh one. */
export class TurnState {
  /** Makes a key. Keys with the same name share a value. Each turn starts from its own copy of `initial`. */
  static key<A>(name: string, initial: A | (() => A)): StateKey<A> {
    const make = initial instanceof Function ? initial : () => copyOf(initial)
    return { name, initial: make, of: (value) => ({ [name]: value }) }
  }

  /**
   * Makes a key whose value lasts across turns. The default `SaveState` writes it on the tape, and the default
   * `LoadState` reads it back.
   */
  static durable<A>(name: string, schema: Schema.Codec<A, unknown>, initial: NoInfer<A | (() => A)>): StateKey<A> {
    const of = (value: A) => ({ [name]: new Keyed(key, value) })
    const key: StateKey<A> = { ...TurnState.key(name, initial), of, codec: Schema.toCodecJson(schema) }
    if (durableKeys.size < MOST_KEYS) durableKeys.set(name, key)
    return key
  }

  readonly #values = new Map<string, unknown>()
  readonly #durable = new Map<string, Schema.Codec<unknown, Schema.Json>>()
  readonly #unreadable = new Set<string>()
  /** @internal */
  declare "~onRead": ((key: StateKey<unknown> | string, value: unknown) => void) | undefined

  /** Reads a key's value, or its initial value if it has none. */
  get<A>(key: StateKey<A>): A
  /** Reads a value by its name, with no type. */
  get(name: string): unknown
  get(key: StateKey<unknown> | string): unknown {
    const value = this.#read(key)
    this["~onRead"]?.(key, value)
    return value
  }

  #read(key: StateKey<unknown> | string) {
    if (typeof key === "string") return plain(this.#values.get(key))
    const found = this.#values.has(key.name) ? this.#values.get(key.name) : key.initial()
    if (found instanceof Saved && key.codec === undefined) return found.json
    const value = found instanceof Saved ? this.#decode(key, found) : found
    this.set(key, value)
    return value
  }

  /** Sets a value, under a key or a name. */
  set<A>(key: StateKey<A> | string, value: NoInfer<A>): void {
    if (value instanceof Keyed) return this.set(value.key, value.value)
    if (typeof key === "string") return void this.#values.set(key, value)
    if (key.codec !== undefined) this.#durable.set(key.name, key.codec)
    this.#values.set(key.name, value)
  }

  /** A value that its Schema no longer accepts must not end the session. It stays on the tape, in an earlier entry. */
  #decode({ name, codec, initial }: StateKey<unknown>, { json }: Saved) {
    return Result.getOrElse(Schema.decodeUnknownResult(codec!)(structuredClone(json)), () => {
      this.#unreadable.add(name)
      return initial()
    })
  }

  /** For `SaveState`: the durable keys that this turn has used, and the names of those that it could not read. */
  get "~durable"() {
    const used = [...this.#durable].map(([name, codec]) => ({ name, codec, value: this.#values.get(name) }))
    return { used, unreadable: [...this.#unreadable] }
  }

  /** Every value that has been set, by name. */
  toJSON(): Record<string, unknown> {
    return Object.fromEntries([...this.#values].map(([name, value]) => [name, plain(value)]))
  }
}
