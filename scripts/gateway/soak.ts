// Many turns through one gateway, and its memory along the way: `npm run gateway:soak -- --turns 100000`.
import { setTimeout } from "node:timers/promises"
import { counts } from "./counts.ts"
import { Gateway } from "./Gateway.ts"
import { replyTo, startModel } from "./model.ts"

// A session's packs stay open for five minutes after its last turn. The rest, in seconds, outlasts them.
const { turns, clients, rest } = counts({ turns: 100_000, clients: 32, rest: 310 })

const TURNS_A_SESSION = 20
const SAMPLES = 10

/** The most that the heap may grow by from the first sample to the one after the rest. */
const SLACK = 4 * 2 ** 20

const model = await startModel()
const gateway = new Gateway(model.baseUrl)
let sessions = 0

/** One client follows the session's stream while another sends, and waits for each answer. */
const converse = async (length: number) => {
  const session = `s${++sessions}`
  const follow = async () => {
    let handled = 0
    for await (const { event } of gateway.events(session)) if (event.kind === "handled" && ++handled === length) return
    throw new Error(`The stream of ${session} ended early.`)
  }
  const talk = async () => {
    for (let turn = 0; turn < length; turn++) {
      const content = `${session}-${turn}`
      const { outcome } = await gateway.send(session, content, 600)
      if (outcome?.text !== replyTo(content)) throw new Error(`${content} got ${JSON.stringify(outcome)}`)
    }
  }
  await Promise.all([follow(), talk()])
}

const take = (count: number) => {
  const client = async () => {
    while (count > 0) {
      const length = Math.min(count, TURNS_A_SESSION)
      count -= length
      await converse(length)
    }
  }
  return Promise.all(Array.from({ length: clients }, client))
}

const mib = (bytes: number) => `${(bytes / 2 ** 20).toFixed(1)} MiB`

try {
  const heaps: Array<number> = []
  const share = Math.ceil(turns / SAMPLES)
  for (let done = 0; done < turns; done += share) {
    await take(Math.min(share, turns - done))
    const { heapUsed, rss } = await gateway.memory()
    heaps.push(heapUsed)
    const seconds = Math.round(process.uptime())
    console.log(`${Math.min(done + share, turns)} turns, ${seconds} s: heap ${mib(heapUsed)}, resident ${mib(rss)}`)
  }
  await setTimeout(rest * 1000)
  const { heapUsed } = await gateway.memory()
  const isFlat = heapUsed - heaps[0]! < SLACK
  console.log(`${sessions} sessions, and ${rest} s of rest: heap ${mib(heapUsed)}, ${isFlat ? "flat" : "FAILED"}.`)
  if (!isFlat) process.exitCode = 1
} finally {
  await gateway.close()
  model.close()
}
