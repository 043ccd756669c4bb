import * as Arr from "effect/Array"

/** A model that a front end may offer. */
export interface ModelChoice {
  readonly id: string
  readonly name?: string
  readonly description?: string
  readonly meta?: Readonly<Record<string, unknown>>
}

/** The models that plugins offer to a front end. The front end does the choosing, and remembers the choice. */
export interface ModelOptions {
  readonly models: ReadonlyArray<ModelChoice>
  readonly current?: string | undefined
}

/** Joins the lists. The earlier wins an id, and `current`. */
export const mergeModelOptions = (all: ReadonlyArray<Partial<ModelOptions>>): ModelOptions => ({
  models: Arr.dedupeWith(
    all.flatMap((options) => options.models ?? []),
    (a, b) => a.id === b.id
  ),
  current: all.find((options) => options.current !== undefined)?.current
})
