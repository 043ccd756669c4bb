/** A process with a store. It takes one JSON command a line, and answers each with `{value}` or `{error}`. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Fs from "node:fs"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { durable, entries, open, tape, write } from "./stores.ts"

const [backend, folder, options] = JSON.parse(process.argv[2])
const say = (answer) => Fs.writeSync(1, `${JSON.stringify(answer)}\n`)
const ballast = join(folder, "ballast")
let store, lease, storeScope, leaseScope

const commands = {
  open: () =>
    Scope.provide(open(durable[backend](folder, options)), (storeScope = Scope.makeUnsafe())).pipe(
      Effect.map((it) => void (store = it))
    ),
  close: () => Scope.close(storeScope, Exit.void),
  acquire: () =>
    Scope.provide(store.acquire(tape), (leaseScope = Scope.makeUnsafe())).pipe(Effect.map((it) => (lease = it))),
  release: () => Scope.close(leaseScope, Exit.void),
  append: (position, fields) => store.append(lease, entries(position, 1, fields)),
  write: (count, fields, consume) => write(store, count, fields, consume),
  read: () => store.read(tape),
  enqueue: (key, data) => store.enqueue(tape, { key, data }),
  inbox: () => store.inbox(tape),
  /** Commits of three entries, each consuming an item, until the process is killed. It reports each new length. */
  churn: () =>
    Effect.gen(function* () {
      const { length } = yield* commands.acquire()
      for (let position = length; ; position += 3) {
        yield* commands.enqueue(`k${position}`, null)
        yield* store.append(lease, entries(position, 3, { data: "x".repeat(3000) }), [`k${position}`])
        say({ value: position + 3 })
      }
    }),
  fillDisk: (spare) =>
    Effect.sync(() => {
      const { bavail, bsize } = Fs.statfsSync(folder)
      Fs.writeFileSync(ballast, Buffer.alloc(bavail * bsize - spare))
    }),
  freeDisk: () => Effect.sync(() => Fs.rmSync(ballast))
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line)
  const answer = Effect.match(commands[name](...args), {
    onSuccess: (value) => ({ value }),
    onFailure: (error) => ({ error })
  })
  say(await Effect.runPromise(answer))
}
