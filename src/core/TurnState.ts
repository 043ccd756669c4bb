/** A typed name for one value of a turn's state. */
export interface StateKey<A> {
  readonly name: string
  /** Makes the value for a state that has none under this name. */
  initial(): A
  /** The record that sets this key, for a `loadState` hook to return. */
  of(value: A): Record<string, A>
}

/** The writable state that every stage of one turn shares. Each turn starts with a fresh one. */
export class TurnState {
  /** Makes a key. Keys with the same name share a value. Each turn starts from its own copy of `initial`. */
  static key<A>(name: string, initial: A | (() => A)): StateKey<A> {
    return {
      name,
      initial: initial instanceof Function ? initial : () => structuredClone(initial),
      of: (value) => ({ [name]: value })
    }
  }

  readonly #values = new Map<string, unknown>()

  get<A>(key: StateKey<A>): A
  get(name: string): unknown
  get(key: StateKey<unknown> | string): unknown {
    if (typeof key === "string") return this.#values.get(key)
    if (!this.#values.has(key.name)) this.#values.set(key.name, key.initial())
    return this.#values.get(key.name)
  }

  set<A>(key: StateKey<A> | string, value: NoInfer<A>): void {
    this.#values.set(typeof key === "string" ? key : key.name, value)
  }

  /** Every value that has been set, by name. */
  toJSON(): Record<string, unknown> {
    return Object.fromEntries(this.#values)
  }
}
