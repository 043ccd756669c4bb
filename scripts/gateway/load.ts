// Many sessions at once, with a kill -9 half-way: `npm run gateway:load -- --sessions 1000 --messages 10`.
import { Effect } from "effect"
import { EventEmitter, once } from "node:events"
import { setTimeout } from "node:timers/promises"
import { readTape, SqliteTapeStore, TapeStore } from "../../src/tape/index.ts"
import { audit, differences } from "./audit.ts"
import { counts } from "./counts.ts"
import { Gateway, Refusal } from "./Gateway.ts"
import { replyTo, startModel } from "./model.ts"

const { sessions, messages, deadline } = counts({ sessions: 1_000, messages: 10, deadline: 1_800 })

const THINKING_MS = 200

/** The first message of the second half. */
const HALF = Math.floor(messages / 2)

/** Whoever comes waits until every session has. */
const meeting = () => {
  const { promise, resolve } = Promise.withResolvers<void>()
  const present = new Set<string>()
  return (session: string) => (present.add(session).size === sessions && resolve(), promise)
}

// Half-way, the sessions wait for each other, and the model waits until each has a call open. So the kill finds all busy.
const [halfWay, allCalling] = [meeting(), meeting()]
const killed = Promise.withResolvers<void>()
const model = await startModel(async (text) => {
  if (text.endsWith(`-${HALF}`)) await allCalling(text)
  // Every other session's call is still open at the kill.
  if (new RegExp(`[13579]-${HALF}$`).test(text)) await killed.promise
  await setTimeout(THINKING_MS)
})
const gateway = new Gateway(model.baseUrl)

const tally = { accepted: 0, answered: 0, unansweredAtKill: 0, sentAgain: 0, duplicates: 0, streamsOpened: 0 }
let restarted: Promise<unknown> | undefined

const noteAnswer = () => {
  if (++tally.answered !== sessions * HALF + Math.ceil(sessions / 10)) return
  tally.unansweredAtKill = tally.accepted - tally.answered
  restarted = gateway.restart()
  killed.resolve()
}

/** Only the kill may break a connection. */
const forgive = (error: unknown) => {
  if (error instanceof Refusal || restarted === undefined) throw error
}

/** A message that was accepted is never sent again, so only the gateway can have it answered. */
const send = async (session: string, text: string): Promise<void> => {
  const receipt = await gateway.send(session, text).catch(forgive)
  if (!receipt) return (tally.sentAgain++, send(session, text))
  tally.accepted++
  tally.duplicates += Number(receipt.action === "duplicate")
}

/** It holds a stream open, and keeps one message queued behind the one that is being answered. */
const converse = async (session: string) => {
  const texts = Array.from({ length: messages }, (_, index) => `${session}-${index}`)
  const heard: Array<string> = []
  const hearing = new EventEmitter()
  let cursor: string | undefined
  const listen = async () => {
    tally.streamsOpened++
    for await (const { id, event } of gateway.events(session, cursor)) {
      cursor = id ?? cursor
      if (event.kind !== "final") continue
      heard.push(event.text)
      noteAnswer()
      hearing.emit("final")
      if (heard.length === messages) return
    }
  }
  const follow = async () => {
    while (heard.length < messages) await listen().catch(forgive)
  }
  const talk = async () => {
    for (const [index, text] of texts.entries()) {
      while (heard.length < index - (index === HALF ? 0 : 1)) await once(hearing, "final")
      if (index === HALF) await halfWay(session)
      await send(session, text)
    }
  }
  await Promise.all([follow(), talk()])
  return { session, texts, heard }
}

const check = Effect.fnUntraced(function* ({ heard, session, texts }: Awaited<ReturnType<typeof converse>>) {
  const id = { namespace: gateway.namespace, session }
  const left = yield* TapeStore.use((store) => store.inbox(id))
  return [
    ...audit(yield* readTape(id), texts),
    ...differences("stream", heard, texts.map(replyTo)),
    ...left.map(({ key }) => `${key} is still queued.`)
  ].map((problem) => `${session}: ${problem}`)
})

try {
  const late = setTimeout(deadline * 1000, undefined, { ref: false }).then(() => {
    throw new Error(`Not done in ${deadline} s: ${JSON.stringify({ ...tally, ...model.calls })}`)
  })
  const talks = await Promise.race([Promise.all(Array.from({ length: sessions }, (_, n) => converse(`s${n}`))), late])
  await restarted
  const seconds = Math.round(process.uptime())
  const residentMiB = Math.round((await gateway.memory()).rss / 2 ** 20)
  const status = await gateway.stop("SIGTERM")
  const problems = await Effect.runPromise(
    Effect.provide(Effect.forEach(talks, check), SqliteTapeStore.layer({ filename: gateway.store }))
  )
  const answeredOnce = problems.filter((each) => each.length === 0).length * messages
  const { all: modelCalls, peak: modelCallsAtOnce } = model.calls
  console.log(JSON.stringify({ ...tally, answeredOnce, modelCalls, modelCallsAtOnce, residentMiB, seconds }, null, 2))
  for (const problem of problems.flat()) console.error(problem)
  if (status !== 0) console.error(`The gateway ended with status ${status} on SIGTERM.`)
  if (answeredOnce !== tally.accepted || status !== 0) process.exitCode = 1
} finally {
  await gateway.close()
  model.close()
}
