/** A tape and a conversation only grow, so what is worked out from one can go on from where it was. */

interface Fold<Item, State> {
  /** It is shown the whole list, for what it must know in advance. */
  readonly start: (items: ReadonlyArray<Item>) => State
  readonly add: (state: State, item: Item, index: number) => void
  /** Whether a new item changes what was made of the earlier ones, so that the fold must start again. */
  readonly undoes?: (item: Item) => boolean
  /** No list that it is given is ever changed but by adding to it, so the same array need not be compared again. */
  readonly isAppendOnly?: boolean
}

/** A shorter list costs less to fold again than to remember. */
const SHORTEST = 16

/**
 * Folds a list of immutable items. When it extends the last list that had the same first item, only the new items are
 * looked at. The state is lent until the next call: copy what is to be kept.
 */
export const incremental = <Item extends object, State>({ start, add, undoes, isAppendOnly }: Fold<Item, State>) => {
  const folds = new WeakMap<
    Item,
    { readonly seen: Array<Item>; readonly state: State; from: ReadonlyArray<Item> | undefined }
  >()

  const continues = (items: ReadonlyArray<Item>, seen: ReadonlyArray<Item>) => {
    if (items.length < seen.length) return false
    for (let at = 0; at < seen.length; at++) if (items[at] !== seen[at]) return false
    if (undoes !== undefined) for (let at = seen.length; at < items.length; at++) if (undoes(items[at]!)) return false
    return true
  }

  return (items: ReadonlyArray<Item>): State => {
    const first = items.length < SHORTEST ? undefined : items[0]
    const known = first && folds.get(first)
    const goesOn = known && (known.from === items || continues(items, known.seen))
    const fold = goesOn ? known : { seen: [], state: start(items), from: undefined }
    if (isAppendOnly) fold.from = items
    // If `add` throws, a state that is half made must not be found again.
    if (known) folds.delete(first)
    for (let at = fold.seen.length; at < items.length; at++) {
      add(fold.state, items[at]!, at)
      fold.seen.push(items[at]!)
    }
    if (first) folds.set(first, fold)
    return fold.state
  }
}
