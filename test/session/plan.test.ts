import { expect, it } from "@effect/vitest"
import { Arbitrary, Effect } from "effect"
import { Inbox, isForked, keyOf } from "../../src/session/Inbox.ts"
import { plan } from "../../src/session/plan.ts"
import { elementOf, upTo } from "../../src/testing/explore/choice.ts"

const id = { namespace: "n", session: "s" }

/** What happens to a session, one thing at a time. `pick` chooses among whatever is there. */
const happenings = Arbitrary.array(
  Arbitrary.all({ what: elementOf(["message", "burst", "fork", "resume", "cancel", "end", "wait"]), pick: upTo(5) }),
  { maxLength: 40 }
)

/** Follows the plans through the happenings, and then until there is nothing left. */
const follow = (steps) => {
  let [items, now] = [[], 0]
  const [running, ended, started, cancelled, accepted] = [new Map(), new Set(), [], new Set(), []]
  const end = (key) => (running.get(key).forEach((work) => ended.add(keyOf(work))), running.delete(key))
  const act = () => {
    const inbox = new Inbox(id, items)
    const { stop, start, next } = plan(inbox, { running, ended, now, mayStart: true })
    for (const burst of start) {
      expect(burst.filter((work) => cancelled.has(keyOf(work)))).toEqual([])
      running.set(keyOf(burst[0]), burst)
      started.push(...burst)
    }
    const onTape = [...running.values()].filter(([work]) => !isForked(work))
    expect(onTape.length).toBeLessThanOrEqual(next === "record" ? 0 : 1)
    stop.forEach(end)
    if (next === "record")
      items = items.filter((item) => !ended.delete(keyOf(item)) && !inbox.dead.has(item) && item.kind !== "cancel")
    return next === "record" || stop.length > 0 ? act() : next
  }

  for (const [index, { what, pick }] of steps.entries()) {
    const base = { id: String(index), session: "s" }
    const message = { ...base, kind: "message", at: now, content: "hi", envelope: {} }
    const work = { message, burst: { ...message, debounce: 3 }, fork: { ...message, isForked: true } }[what]
    if (work || what === "resume") items.push(work ?? { ...base, kind: "resume", turn: "t" })
    if (work || what === "resume") accepted.push(items.at(-1))
    if (what === "cancel") {
      const inbox = new Inbox(id, items)
      const keys = [...(pick === 0 ? inbox.line : (inbox.next?.work ?? [])), ...inbox.forked].map(keyOf)
      keys.forEach((key) => cancelled.add(key))
      items.push({ ...base, kind: "cancel", keys })
    }
    if (what === "end" && running.size > 0) end([...running.keys()][pick % running.size])
    if (what === "wait") now += pick
    act()
  }
  for (let next; (next = act()) !== "finish";) {
    if (next === Infinity) end(running.keys().next().value)
    else now += next
  }
  return { accepted, cancelled, items, started }
}

it.effect("all work that is not cancelled starts once, in order, and the inbox ends empty", () =>
  Effect.gen(function* () {
    const holds = (steps) =>
      Effect.sync(() => {
        const { accepted, cancelled, items, started } = follow(steps)
        const live = (all) => all.filter((work) => !cancelled.has(keyOf(work)))
        expect(items).toEqual([])
        expect(new Set(started).size).toBe(started.length)
        expect(live(started).filter((work) => !isForked(work))).toEqual(
          live(accepted).filter((work) => !isForked(work))
        )
        expect(live(started).filter(isForked)).toEqual(live(accepted).filter(isForked))
        return true
      })
    expect(yield* Arbitrary.checkEffect(happenings, holds, { runs: 500, seed: "plan" })).toMatchObject({
      _tag: "Passed"
    })
  })
)

it("starts nothing for a session that has moved", () => {
  const inbox = new Inbox(id, [{ kind: "resume", id: "1", session: "s", turn: "t" }])
  const situation = { running: new Set(), ended: new Set(), now: 0, mayStart: false }
  expect(plan(inbox, situation)).toEqual({ stop: [], start: [], next: "finish" })
})
