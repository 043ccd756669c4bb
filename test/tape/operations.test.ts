import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Queue, Stream } from "effect"
import { Capstan, Plugin, Turn } from "effect-capstan"
import { StoreError } from "effect-capstan/core"
import { loadPlugins } from "effect-capstan/plugin"
import { Tapes, TapeStore } from "effect-capstan/tape"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import artifacts from "../../examples/plugins/artifacts.ts"
import { world } from "../harness.ts"
import { openChild } from "./processes.ts"
import { failure, id, inMemory, names, onStores, openStore, runtimeOn } from "./sessions.ts"
import { durable, lacks, open, scratch, tape } from "./stores.ts"

const each = (tape) => [
  Tapes.read(tape),
  Tapes.verify(tape),
  Tapes.search("a", tape),
  Stream.runDrain(Tapes.follow(tape)),
  Stream.runDrain(Tapes.export(tape)),
  Tapes.fork(tape),
  Tapes.merge(tape),
  Tapes.handoff(tape, { name: "n" }),
  Tapes.hide(tape, 0),
  Tapes.archive(tape),
  Tapes.reset(tape),
  Tapes.delete(tape)
]

onStores("a missing session is not found, and a namespace with NUL is refused", function* () {
  for (const operation of each(id())) expect(yield* failure(operation)).toMatch(/^NotFound: There is no session "s"/)
  for (const operation of each(id("s", "a\0b"))) expect(yield* failure(operation)).toMatch(/^InvalidInput.*NUL/)
  expect(yield* names).toEqual([])
})

onStores("a handoff starts context again, and hiding it takes its summary out", function* ({ say, context }) {
  yield* say("one")
  const position = yield* Tapes.handoff(id(), { name: "phase", summary: "So far", state: { order: 7 } })
  expect(yield* context()).toEqual([expect.stringContaining("So far"), expect.stringContaining('{"order":7}')])
  yield* Tapes.hide(id(), position)
  expect(yield* context()).toEqual([])
})

inMemory("only a message or an anchor can be hidden", function* ({ say, context }) {
  yield* Effect.forEach(["one", "two"], (text) => say(text))
  const { position } = (yield* Tapes.read(id())).find(({ message }) => message?.content === "one")
  expect(yield* failure(Tapes.hide(id(), 0))).toMatch(/InvalidInput: Entry 0 is of kind "turn_started"/)
  for (const target of [-1, position + 0.5, 999, NaN]) expect(yield* failure(Tapes.hide(id(), target))).toMatch(/^NotF/)
  yield* Tapes.hide(id(), position, { reason: "why" })
  expect(yield* context()).toEqual(["two"])
})

onStores("a reset moves entries, sidecars, keys and the inbox to an archive", function* (runtime) {
  const { say, context, notes, store } = runtime
  const { turnId } = yield* say("one", "s", { key: "k" })
  yield* store.enqueue(id(), { key: "later", data: 1 })
  const before = yield* Tapes.read(id())
  expect(yield* Tapes.archive(id())).toEqual({ session: "s.archive-1", length: before.length })
  expect(yield* failure(Tapes.reset(id(), { as: "s.archive-1" }))).toMatch(/already a session/)
  const { session } = yield* Tapes.reset(id())
  expect(yield* names).toEqual(["s.archive-1", "s.archive-2"])
  expect([yield* Tapes.read(id(session)), yield* notes(session)]).toEqual([before, ["one"]])
  expect(yield* store.inbox(id(session))).toEqual([{ key: "later", data: 1 }])
  expect((yield* say("one", session, { key: "k" })).turnId).toBe(turnId)
  expect([yield* notes(), yield* store.inbox(id())]).toEqual([[], []])
  yield* say("two", "s", { key: "k" })
  expect(yield* context()).toEqual(["two"])
})

onStores("a deletion takes the sidecars, and leaves other sessions", function* ({ say, notes }) {
  yield* Effect.forEach(["s", "t"], (session) => say("one", session))
  const { length } = yield* Tapes.read(id())
  expect(yield* Tapes.delete(id())).toBe(length)
  expect([yield* names, yield* notes(), yield* notes("t")]).toEqual([["t"], [], ["one"]])
})

inMemory("a writing operation waits for the turn that is running, unless it is inside it", function* ({ store }) {
  const [entered, go] = [yield* Deferred.make(), yield* Deferred.make()]
  const slow = Plugin.make("slow").saveState("wait", () =>
    Effect.forEach([Tapes.delete(id()), Tapes.handoff(id(), { name: "n" })], failure).pipe(
      Effect.flatMap((messages) => Deferred.succeed(entered, messages)),
      Effect.andThen(Deferred.await(go))
    )
  )
  const { say } = yield* runtimeOn(store, { plugins: [slow] })
  yield* Effect.forkChild(say("one"))
  for (const message of yield* Deferred.await(entered)) expect(message).toMatch(/cannot wait for its own end/)
  const reset = yield* Effect.forkChild(Tapes.reset(id()), { startImmediately: true })
  yield* Deferred.succeed(go, undefined)
  const { session } = yield* Fiber.join(reset)
  expect((yield* Tapes.read(id(session))).at(-1)).toMatchObject({ kind: "turn_ended", status: "done" })
})

/** A store that makes so many writes and no more, as if its process were killed. */
const killedAfter = (store, writes) => {
  const dead = Effect.fail(new StoreError({ reason: "io", message: "Killed" }))
  const mortal = (name) => [name, (...args) => Effect.suspend(() => (writes-- > 0 ? store[name](...args) : dead))]
  return { ...store, ...Object.fromEntries(["append", "enqueue", "remove"].map(mortal)) }
}

const whole = ["one", "two"]
const outcomes = {
  reset: [
    () => Tapes.reset(id(), { as: "copy" }),
    [
      [whole, []],
      [whole, whole],
      [[], whole]
    ]
  ],
  delete: [
    () => Tapes.delete(id()),
    [
      [whole, []],
      [[], []]
    ]
  ],
  fork: [
    () => Tapes.fork(id(), { as: "copy" }),
    [
      [whole, []],
      [whole, whole]
    ]
  ],
  import: [
    () => Tapes.import(Tapes.export(id()), { namespace: "default", as: "copy" }),
    [
      [whole, []],
      [whole, whole]
    ]
  ]
}

it.effect.each(Object.keys(outcomes))("%s, killed after any write, leaves each session whole or absent", (name) =>
  Effect.gen(function* () {
    const [operation, expected] = outcomes[name]
    const seen = new Set()
    for (let writes = 0, isDone = false; !isDone; writes++) {
      const { store, say, context, notes, provide } = yield* runtimeOn(yield* openStore("memory"))
      for (const text of whole) yield* say(text, "s", { key: text })
      isDone = yield* Effect.isSuccess(Effect.provideService(operation(), TapeStore, killedAfter(store, writes)))
      const listed = yield* provide(names)
      const outcome = []
      for (const session of ["s", "copy"]) {
        const said = yield* context(session)
        expect([listed.includes(session), yield* notes(session)]).toEqual([said.length > 0, [...said, "next"]])
        outcome.push(said)
      }
      seen.add(JSON.stringify(outcome))
    }
    expect([...seen].map((text) => JSON.parse(text))).toEqual(expected)
  })
)

inMemory("a merge, killed after any write, is finished by the next", function* () {
  for (let writes = 0, isDone = false; !isDone; writes++) {
    const { store, say, context, notes, provide } = yield* runtimeOn(yield* openStore("memory"))
    yield* say("one")
    yield* provide(Tapes.fork(id(), { as: "f" }))
    for (const text of ["pay", "two"]) yield* say(text, "f", { key: text })
    isDone = yield* Effect.isSuccess(Effect.provideService(Tapes.merge(id("f")), TapeStore, killedAfter(store, writes)))
    expect((yield* provide(Tapes.verify(id()))).violations).toEqual([])
    yield* provide(Tapes.merge(id("f")))
    for (const said of [yield* notes(), yield* context()]) expect(said).toEqual(["one", "pay", "two"])
  }
})

onStores("follow gives each entry once, and starts again after a reset", function* ({ say }) {
  yield* say("one")
  const seen = yield* Stream.toQueue(Tapes.follow(id(), { from: 2 }), { capacity: "unbounded" })
  const next = (count) => Effect.forEach(Array.from({ length: count }), () => Queue.take(seen))
  yield* Queue.peek(seen)
  yield* say("two")
  const entries = (yield* Tapes.read(id(), { from: 2 })).map((entry) => ({ kind: "entry", entry }))
  expect(yield* next(entries.length)).toEqual(entries)
  yield* Tapes.reset(id())
  yield* Effect.forEach(["a", "b", "c"], (text) => say(text))
  expect(yield* next(2)).toMatchObject([{ kind: "reset" }, { entry: { position: 0 } }])
  expect(yield* failure(Stream.runDrain(Tapes.follow(id(), { from: 999 })))).toMatch(/does not reach position 999/)
})

for (const backend of Object.keys(durable))
  it.effect.skipIf(lacks(backend))(`${backend}: follow sees another process's entries`, () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const child = yield* openChild(backend, folder)
      yield* child.ask("write", 1, { name: "first" })
      const seen = yield* Tapes.follow(tape).pipe(
        Stream.tap(({ entry }) => (entry.position === 0 ? child.ask("write", 1, { name: "second" }) : Effect.void)),
        Stream.take(2),
        Stream.runCollect,
        Effect.provideService(TapeStore, yield* open(durable[backend](folder)))
      )
      expect(seen.map(({ entry }) => entry.name)).toEqual(["first", "second"])
    })
  )

onStores("a sidecar is read back by its plugin, and is no part of its session", function* ({ store }) {
  const [observed, kept] = [[], []]
  const reader = Plugin.make("reader")
    .observer("all", (entry) => void observed.push(entry.kind))
    .loadState("read", () =>
      Turn.use(({ tape }) => Effect.map(tape.sidecar("artifacts").read(), (all) => void kept.push(all)))
    )
  const requests = yield* Effect.gen(function* () {
    const { say, requests } = yield* runtimeOn(store, { plugins: [artifacts, reader] })
    yield* Effect.forEach(["one", "two"], (text) => say(text))
    return requests
  }).pipe(Effect.scoped)
  expect(kept).toMatchObject([[], [{ data: { output: "ok" } }]])
  expect(observed).toEqual((yield* Tapes.read(id())).map(({ kind }) => kind))
  expect([yield* names, requests[1].messages.length]).toEqual([["s"], 3])
})

it.effect("a sidecar must be mounted, by one plugin, and takes only JSON, only during its turn", () =>
  Effect.gen(function* () {
    const using = (use) =>
      Plugin.make("p")
        .sidecar("notes")
        .saveState("use", () => Turn.use(({ tape }) => use(tape)))
    const run = (...plugins) => world({ plugins }).provide(Capstan.processInbound("hi"))
    expect(yield* failure(run(using((tape) => tape.sidecar("note").read())))).toMatch(/No plugin mounts.*"notes"/)
    expect(yield* failure(run(using((tape) => tape.sidecar("notes").append(1n))))).toMatch(/cannot take this/)
    expect(yield* failure(run(artifacts, Plugin.make("twin").sidecar("artifacts")))).toMatch(/the sidecar "artifacts"/)
    const late = artifacts.renderOutbound("late", () => Turn.use(({ tape }) => tape.sidecar("artifacts").append(1)))
    expect(yield* failure(run(late))).toMatch(/only from the start of LoadState/)
  })
)

it.effect("a manifest mounts a sidecar by its name alone", () =>
  Effect.gen(function* () {
    const folder = yield* scratch
    writeFileSync(
      join(folder, "capstan-plugin.toml"),
      'name = "m"\n[[contributions]]\nsurface = "sidecar"\nname = "kept"\n'
    )
    const kept = []
    const user = Plugin.make("user").saveState("keep", () =>
      Turn.use(({ tape }) => Effect.map(tape.sidecar("kept").append(1), (entry) => kept.push(entry)))
    )
    const { provide, run } = world({ plugins: [user], loaded: [yield* loadPlugins({ paths: [folder] })] })
    yield* provide(run())
    expect(kept).toMatchObject([{ data: 1 }])
  })
)
