// Many sessions, through one fault after another: `npm run gateway:faults -- --sessions 1000 --outage 100 --full 150`.
import { Effect } from "effect"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { readTape, SqliteTapeStore, TapeStore } from "../../src/tape/index.ts"
import { audit } from "./audit.ts"
import { counts } from "./counts.ts"
import { Gateway, Refusal } from "./Gateway.ts"
import { startModel } from "./model.ts"

// The faults' lengths are in seconds, and so is the time that each recovery may take.
const { sessions, outage, full, deadline } = counts({ sessions: 1_000, outage: 100, full: 150, deadline: 300 })

const THINKING_MS = 500

let holding: PromiseWithResolvers<void> | undefined
const model = await startModel(() => setTimeout(THINKING_MS).then(() => holding?.promise))
const gateway = new Gateway(model.baseUrl, join(import.meta.dirname, "poison.ts"))
const accepted = new Map(Array.from({ length: sessions }, (_, n) => [`s${n}`, [] as Array<string>]))

/** A request is repeated, under the same key, only if it had no response. */
const send = (session: string, text: string): Promise<unknown> =>
  gateway.send(session, text).catch((error) => (error instanceof Refusal ? Promise.reject(error) : send(session, text)))

const sendToAll = (name: string) =>
  Promise.all(
    [...accepted].map(([session, texts]) =>
      send(session, `${session}-${name}`).then(() => texts.push(`${session}-${name}`))
    )
  )

const health = async () => (await gateway.get<{ problems?: Array<string> }>("/health")).problems ?? []

/** Gives the seconds that it took. */
const until = async (what: string, isSo: () => boolean | Promise<boolean>) => {
  const start = performance.now()
  const seconds = () => Math.round((performance.now() - start) / 1000)
  while (!(await Promise.resolve(isSo()).catch(() => false))) {
    if (seconds() > deadline) throw new Error(`After ${deadline} s it is not so that ${what}.`)
    await setTimeout(500)
  }
  return seconds()
}

const recovery = async () => {
  await setTimeout(1_000)
  return (
    1 + (await until("all is answered", async () => /^capstan_unanswered_messages 0$/m.test(await gateway.metrics())))
  )
}

/** The fault strikes while every session has a model call open. */
const whileAllCall = async (name: string, strike: () => unknown) => {
  holding = Promise.withResolvers()
  await sendToAll(name)
  await until("every session has a call open", () => model.calls.open >= sessions)
  await strike()
  holding.resolve()
}

const faults = {
  async outage() {
    model.outage.isOn = true
    const ending = setTimeout(outage * 1000)
    await sendToAll("outage-1")
    await sendToAll("outage-2")
    await ending
    const said = await health()
    model.outage.isOn = false
    const before = model.calls.all
    await setTimeout(1_000)
    return { health: said, callsInFirstSecond: model.calls.all - before, recoverySeconds: 1 + (await recovery()) }
  },
  async fullDisk() {
    await whileAllCall("disk", () => gateway.fillDisk(true))
    await setTimeout(full * 1000)
    const said = await health()
    gateway.fillDisk(false)
    return { health: said, recoverySeconds: await recovery() }
  },
  async kill() {
    await whileAllCall("kill", () => gateway.restart())
    return { recoverySeconds: await recovery() }
  },
  async poison() {
    await whileAllCall("beside", async () => {
      await send("poisoned", "poison")
      await send("poisoned", "behind")
      await until("the process has crashed", () => gateway.crashes > 0)
    })
    return { recoverySeconds: await recovery(), crashes: gateway.crashes }
  }
}

const check = Effect.fnUntraced(function* ([session, texts]: [string, Array<string>]) {
  const id = { namespace: gateway.namespace, session }
  const left = yield* TapeStore.use((store) => store.inbox(id))
  const entries = yield* readTape(id)
  const found = audit(entries, texts, "message:poison")
  return [...found, ...left.map(({ key }) => `${key} is still queued.`)].map((problem) => `${session}: ${problem}`)
})

try {
  for (const [name, fault] of Object.entries(faults)) {
    const before = model.calls.all
    console.log(name, JSON.stringify({ ...(await fault()), modelCalls: model.calls.all - before }))
  }
  const setAside = (await gateway.get<{ messages: Array<{ key: string }> }>("/set-aside")).messages.map(
    ({ key }) => key
  )
  const [atEnd, status] = [await health(), await gateway.stop("SIGTERM")]
  const talks = [...accepted.set("poisoned", ["behind"])]
  const problems = await Effect.runPromise(
    Effect.provide(Effect.forEach(talks, check), SqliteTapeStore.layer({ filename: gateway.store }))
  )
  const count = (some: typeof talks) => some.flatMap(([, texts]) => texts).length
  const answeredOnce = count(talks.filter((_, index) => problems[index]!.length === 0))
  console.log(JSON.stringify({ others: count(talks), answeredOnce, setAside, health: atEnd, status }))
  for (const problem of problems.flat().slice(0, 20)) console.error(problem)
  if (answeredOnce !== count(talks) || setAside.join() !== "poison" || atEnd.length > 0 || status !== 0)
    process.exitCode = 1
} finally {
  await gateway.close()
  model.close()
}
