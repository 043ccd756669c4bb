/** One session, carried on by one process after another. Each recovers from the last kill, and is the next victim. */
import { Effect } from "effect"
import { createHash } from "node:crypto"
import { messagesBy, ofKind } from "./checks.ts"
import { makeSite } from "./site.ts"

/** Where a process is killed: after up to `skip` passes, and for some, up to `delay` milliseconds after it goes on. */
export const POINTS = {
  "before a write": { skip: 12 },
  "inside a write": { skip: 12, delay: ({ writeMillis }) => Math.min(writeMillis, 20) },
  "after a write": { skip: 12 },
  "before a side effect": { skip: 3 },
  "after a side effect": { skip: 3 },
  "in a read-only tool": { skip: 3 },
  "mid-stream": { skip: 8 },
  "mid-summary": { skip: 2 },
  "waiting for approval": { skip: 2 },
  "at any moment": { skip: 1, delay: () => 60 },
  "opening the store": { skip: 1, delay: () => 60 }
}

/** Timed kills come up more often, since each finds a different instant. */
const ROTA = [...Object.keys(POINTS), "inside a write", "inside a write", "inside a write", "at any moment"]

export const WAYS = ["resume", "the same key", "a new message"]

/** A process that takes this many messages without reaching its point never will. */
const MOST_MESSAGES = 60

/** Each choice depends on the seed and its own label alone, so one kill's timing does not shift the later choices. */
const dice = (seed) => {
  const fraction = (label) => createHash("sha256").update(`${seed} ${label}`).digest().readUInt32BE() / 2 ** 32
  const below = (limit, label) => Math.floor(fraction(label) * limit)
  return { fraction, below, pick: (items, label) => items[below(items.length, label)] }
}

/** One or two steps of up to four parallel calls, then the answer. No two calls have the same token. */
const workload =
  ({ below, pick }) =>
  (prompt, step) => {
    if (step > below(2, `steps of ${prompt}`)) return { text: `Done with ${prompt}` }
    const calls = Array.from({ length: 1 + below(4, `calls of ${prompt} ${step}`) }, (_, index) => {
      const token = `${prompt}/${step}/${index}`
      return { name: pick(["pay", "pay", "look", "look", "refund"], token), token, size: below(600, `size ${token}`) }
    })
    return { calls }
  }

/** Timers are too coarse for the inside of a commit. */
const block = (millis) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis)

/** The user's side of the session, which outlasts the processes. Any answer but the right one fails it. */
const makeUser = ({ below, pick }, count) => {
  const finished = new Map()
  let sent = 0
  const last = () => `message ${sent}`

  const finish = Effect.fnUntraced(function* (child, prompt, first) {
    let result = first
    while (result.status === "waiting") {
      const { id, arguments: args } = pick(result.pending, `answer ${prompt}`)
      result = yield* child.ask("answer", id, below(4, `approve ${args.token}`) > 0)
      count(child.inherited.has(id) ? "approvals answered by a later process" : "approvals answered by their asker")
    }
    const turnId = finished.get(prompt) ?? result.turnId
    if (result.output !== `Done with ${prompt}` || result.turnId !== turnId) return yield* Effect.fail(result)
    finished.set(prompt, turnId)
  })
  const send = (child, prompt) => Effect.flatMap(child.ask("send", prompt), (first) => finish(child, prompt, first))

  const sendNew = Effect.fnUntraced(function* (child) {
    sent++
    yield* send(child, last())
    if (below(3, `repeat after ${sent}`) > 0) return
    yield* send(child, pick([...finished.keys()], `old key ${sent}`))
    count("old keys sent again")
  })

  const recover = (child, way, entries) => {
    const prompt = messagesBy(entries, "user").at(-1)?.content
    if (way === "a new message" || sent === 0) return sendNew(child)
    if (way === "the same key" || prompt === undefined) return send(child, last())
    return Effect.flatMap(child.ask("resume"), (first) => finish(child, prompt, first))
  }
  return { sendNew, recover }
}

/** Kills `kills` processes on a new store. It stops at the first problems, and gives them with a tally of what it did. */
export const round = Effect.fnUntraced(function* ({ seed, kills, points = ROTA, ways = WAYS, ...options }) {
  const random = dice(seed)
  const { below, fraction, pick } = random
  const site = yield* makeSite({ ...options, script: workload(random), contextTokens: 2_000 })
  const tally = {}
  const count = (name, by = 1) => void (tally[name] = (tally[name] ?? 0) + by)
  const user = makeUser(random, count)
  const order = points.map((point, index) => [fraction(`order ${index}`), point]).sort(([a], [b]) => a - b)
  let unacknowledged

  const audit = Effect.fnUntraced(function* (child) {
    const { problems, entries } = yield* site.audit(child)
    if (problems.length > 0) return yield* Effect.fail({ problems })
    if (unacknowledged?.entries) {
      const kept = entries.length - unacknowledged.entries[0].position
      if (kept > 0 && kept !== unacknowledged.entries.length) return yield* Effect.fail({ problems: ["split commit"] })
      count(kept > 0 ? "commits cut off, found whole" : "commits cut off, found absent")
    }
    unacknowledged = undefined
    return entries
  })

  const arm = (child, point, life) => {
    const { skip, delay } = POINTS[point]
    child.reports.once("paused", (paused) => {
      if (delay) {
        child.release()
        block(fraction(`delay ${life}`) * delay(paused))
      }
      child.signal("SIGKILL")
      child.wasKilled = true
    })
    return child.ask("arm", point, below(skip, `skip ${life}`))
  }

  /** With no `point`, the process lives. One in three is armed before it recovers, so recovery is killed too. */
  const live = Effect.fnUntraced(function* (child, life, point) {
    if (point === "opening the store") yield* arm(child, point, life)
    yield* child.ask("open")
    const entries = yield* audit(child)
    child.inherited = new Set(ofKind(entries, "approval_requested").map(({ id }) => id))
    child.reports.on("writing", (write) => (unacknowledged = write))
    child.reports.on("acknowledged", () => (unacknowledged = undefined))

    const isEarly = below(3, `early ${life}`) === 0
    if (point && isEarly) yield* arm(child, point, life)
    const way = pick(ways, `way ${life}`)
    if (life > 0) count(`carried on by ${way}`)
    yield* user.recover(child, way, entries)
    yield* user.sendNew(child)
    if (!point) return yield* audit(child)
    if (!isEarly) yield* arm(child, point, life)
    for (let messages = 0; messages < MOST_MESSAGES; messages++) yield* user.sendNew(child)
    return yield* Effect.fail({ problems: [`never reached: ${point}`] })
  })

  const lives = Effect.gen(function* () {
    for (let life = 0; life < kills; life++) {
      const [, point] = order[life % order.length]
      yield* Effect.scoped(
        Effect.flatMap(site.spawn(), (child) =>
          Effect.catchIf(
            live(child, life, point),
            ({ ended }) => ended === "SIGKILL" && child.wasKilled,
            () => Effect.sync(() => count(`killed ${point}`))
          )
        )
      )
    }
    const entries = yield* live(yield* site.spawn(), kills)
    count("entries", entries.length)
    count("turns", ofKind(entries, "turn_started").length)
    count("compactions", ofKind(entries, "anchor").length)
    count("outcomes unknown", messagesBy(entries, "tool").filter(({ status }) => status === "unknown").length)
    count("requests", site.provider.requests.length)
    count("torn writes repaired", site.logs.filter((line) => line.includes("repaired a torn write")).length)
    return []
  })

  const problems = yield* Effect.catch(lives, (failure) => {
    const refused = site.provider.refusals.map((why) => `refused request: ${why}`)
    return Effect.succeed(failure.problems ?? [...refused, `wrong answer: ${JSON.stringify(failure)}`])
  })
  return { problems, tally }
}, Effect.scoped)
