/** What the footer says of a session: how full its context is, what it has spent, and its work in the background. */
import * as Effect from "effect/Effect"
import { contextTokensOf, defaultLimits } from "../../agent/budget/Budget.ts"
import { sizeOf } from "../../agent/model/size.ts"
import { childrenOf } from "../../agent/waiting/background.ts"
import { counted } from "../../builtin/wording.ts"
import * as Timers from "../../channel/Timers.ts"
import { addUsage, noUsage, type Usage } from "../../core/Usage.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { Inbox } from "../../session/Inbox.ts"
import type { ModelService } from "../../stage/Model.ts"
import type { Entry } from "../../tape/Entry.ts"
import { Requests } from "../../tape/context/requests.ts"
import { readHeld } from "../../tape/Tape.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { lastTurn } from "../../tape/turns.ts"
import { chargedIn, entriesOf } from "./cost.ts"

export interface Gauges {
  /** The share of the context that the next request would fill. A session that has not begun has none. */
  readonly context?: number | undefined
  readonly usage: Usage
  readonly cost: number
  /** As in "2 jobs". */
  readonly background: ReadonlyArray<string>
}

const spentIn = Effect.fnUntraced(function* (id: TapeId, entries: ReadonlyArray<Entry>) {
  const all = (yield* chargedIn(id, entries)).map(([, spent]) => spent)
  return {
    usage: all.flatMap(({ usage }) => (usage.inputTokens === null ? [] : usage)).reduce(addUsage, noUsage),
    cost: all.reduce((sum, { cost }) => sum + (cost ?? 0), 0)
  }
})

/** A child is in its parent's inbox until it first has to wait, and then goes on from its own. */
const childrenAtWork = Effect.fnUntraced(function* (id: TapeId) {
  const store = yield* TapeStore
  const named = yield* childrenOf(store, id)
  if (named.length === 0) return 0
  const queued = (yield* Inbox.read(store, id)).forked.filter((each) => each.parent).length
  const waiting = yield* Effect.filter(named, (child) =>
    Effect.map(readHeld(store, child), (entries) => lastTurn(entries)?.end?.status === "waiting")
  )
  return Math.min(named.length, queued + waiting.length)
})

const backgroundOf = Effect.fnUntraced(function* (id: TapeId, children: number) {
  const commands = yield* Capstan.contributions(surfaces.slashCommand)
  const statuses = yield* Effect.forEach(commands, ({ value }) =>
    Effect.suspend(() => value.status?.(id) ?? Effect.undefined).pipe(
      Effect.timeout("1 second"),
      Effect.catchCause(() => Effect.succeed("(a plugin's status failed)"))
    )
  )
  const timers = (yield* Timers.list(id)).length
  return [
    ...statuses.flatMap((status) => (status ? `${status}` : [])),
    ...(children > 0 ? [children === 1 ? "1 child" : `${children} children`] : []),
    ...(timers > 0 ? [counted(timers, "timer")] : [])
  ]
})

/** Gives the Effect that reads a session's gauges. Each run of it reads only the entries that are new. */
export const gaugesOf = (id: TapeId, model: ModelService, contextTokens: number | undefined) => {
  const [entries, requests] = [[] as Array<Entry>, new Requests()]
  let [size, spent, hadChildren] = [0, { usage: noUsage, cost: 0 }, false]
  return Effect.gen(function* () {
    const added = yield* entriesOf(id, (entries.at(-1)?.position ?? -1) + 1)
    for (const entry of added) {
      entries.push(entry)
      requests.add(entry)
    }
    if (added.length > 0) size = sizeOf(requests.own, entries)
    // A child in the background spends without adding to this tape.
    const children = yield* childrenAtWork(id)
    if (added.length > 0 || children > 0 || hadChildren) spent = yield* spentIn(id, entries)
    hadChildren = children > 0
    const limits = { ...defaultLimits, ...(contextTokens && { contextTokens }) }
    const context = requests.model === undefined ? undefined : size / (yield* contextTokensOf(limits, model))
    return { context, ...spent, background: yield* backgroundOf(id, children) } satisfies Gauges
  })
}
