/**
 * A process with a runtime. It takes one JSON command a line, and answers with `{value}` or `{error}` on descriptor 3,
 * where it also reports each write to its store. At an armed point it blocks until a byte comes on descriptor 4.
 */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as ManagedRuntime from "effect/ManagedRuntime"
import { Capstan } from "effect-capstan"
import { errorJson } from "effect-capstan/core"
import { ChatCompletions } from "effect-capstan/provider"
import { readTape, Tapes, TapeStore } from "effect-capstan/tape"
import * as Fs from "node:fs"
import { flushCompileCache } from "node:module"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { durable } from "../tape/stores.ts"
import { makeDesk } from "./desk.ts"

const options = JSON.parse(process.argv[2])
const { backend, folder, baseUrl, storeOptions, fault } = options
const id = { namespace: "default", session: "s" }
const ballast = join(folder, "ballast")
const say = (report) => Fs.writeFileSync(3, `${JSON.stringify(report)}\n`)

let armed
let writeMillis = 1

const actions = {
  pause: () => {
    say({ paused: { writeMillis } })
    Fs.readSync(4, Buffer.alloc(1))
  },
  fillDisk: () => {
    const { bavail, bsize } = Fs.statfsSync(folder)
    Fs.writeFileSync(ballast, Buffer.alloc(bavail * bsize))
  }
}

const reach = (point) => {
  if (armed?.point === point && armed.skip-- === 0) actions[armed.action]()
}

const reported = Effect.fnUntraced(function* (what, write) {
  reach("before a write")
  say({ writing: what })
  reach("inside a write")
  const started = performance.now()
  const result = yield* write
  writeMillis = performance.now() - started
  say({ acknowledged: what })
  reach("after a write")
  return result
})

const stored = (entry) => (fault === "changes what it stores" ? { ...entry, at: 0 } : entry)

const watched = Layer.effect(
  TapeStore,
  TapeStore.useSync((store) => ({
    ...store,
    acquire: (tape) =>
      Effect.sync(() => say({ queued: true })).pipe(
        Effect.andThen(store.acquire(tape)),
        Effect.tap(() => Effect.sync(() => say({ leased: true })))
      ),
    append: (lease, entries, consume) => reported({ entries }, store.append(lease, entries.map(stored), consume)),
    enqueue: (tape, item) => reported({ key: item.key }, store.enqueue(tape, item))
  }))
)

const runtime = ManagedRuntime.make(
  Capstan.layer({ agents: [makeDesk(options, reach)] }).pipe(
    Layer.provide([
      Layer.provide(watched, durable[backend](folder, storeOptions)),
      ChatCompletions.layer({ model: "strict", baseUrl })
    ]),
    Layer.provideMerge(Logger.layer([Logger.map(Logger.formatSimple, (log) => say({ log }))]))
  )
)

const turn = (effect) =>
  runtime.runPromise(Effect.map(effect, ({ turnId, status, output, pending }) => ({ turnId, status, output, pending })))

const commands = {
  arm: (point, skip = 0, action = "pause") => void (armed = { point, skip, action }),
  open: async () => {
    reach("opening the store")
    await runtime.context()
    // Node would write the cache on exit, which a killed process never reaches.
    flushCompileCache()
  },
  send: (content) => {
    reach("at any moment")
    return turn(Capstan.processInbound({ content, session: id.session }, { key: `key of ${content}` }))
  },
  resume: () => turn(Capstan.resume(id)),
  answer: (call, approved) => {
    reach("waiting for approval")
    return turn(approved ? Capstan.approve(call) : Capstan.deny(call))
  },
  read: () =>
    runtime.runPromise(
      Effect.all({
        entries: readTape(id),
        inbox: TapeStore.use((store) => store.inbox(id)),
        violations: Effect.map(Tapes.verify(id), ({ violations }) => violations).pipe(
          Effect.catchTag("NotFound", () => Effect.succeed([]))
        )
      })
    ),
  freeDisk: () => Fs.rmSync(ballast)
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line)
  try {
    say({ answer: { value: await commands[name](...args) } })
  } catch (error) {
    say({ answer: { error: errorJson(error) } })
  }
}
