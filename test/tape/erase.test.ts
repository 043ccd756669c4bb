import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Stream } from "effect"
import { Agent, Capstan, Plugin, Turn } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { memory } from "effect-capstan/builtin"
import { Router, Timers } from "effect-capstan/channel"
import { StoreError } from "effect-capstan/core"
import { MemoryTapeStore, Tapes, TapeStore } from "effect-capstan/tape"
import * as Fs from "node:fs"
import { setAside } from "../../src/session/setAside.ts"
import { desk, here } from "../channel/desk.ts"
import { script, settle } from "../channel/shipping.ts"
import { call, world } from "../harness.ts"
import { openChild } from "./processes.ts"
import { backends, durable, lacks, open, pathsUnder, scratch } from "./stores.ts"

const namespace = "default"
const id = (session) => ({ namespace, session })
const names = Effect.map(Tapes.list(namespace), (all) => all.map(({ session }) => session).sort())

const kid = Agent.make({ name: "kid", system: "kid", plugins: ["bank", "holding"] })
const team = Plugin.make("team")
  .agent(kid, { background: true })
  .sidecar("notes")
  .saveState("keep", ({ output }) => Turn.use(({ tape }) => Effect.asVoid(tape.sidecar("notes").append({ output }))))

const office = (store, options = {}) => {
  const d = desk({ plugins: [team], script, ...options })
  const say = (session, content, caller, more = {}) =>
    Router.use((router) =>
      Effect.andThen(router.submit({ session, content }, { caller, ...more }), router.idle({ session }))
    )
  return { ...d, tell: say, provide: d.open({ wrap: (own) => store ?? own }) }
}

/** The session `quokka`, of the caller `wombat`, says "zanzibar" in every place that keeps words. */
const fill = Effect.fnUntraced(function* ({ tell }) {
  const store = yield* TapeStore
  yield* tell("other", "harmless", "bob")
  for (const content of [`zanzibar ${"long zanzibar ".repeat(2000)}`, "fg zanzibar", "bg zanzibar"])
    yield* tell("quokka", content, "wombat")
  const data = btoa("zanzibar ".repeat(400))
  yield* tell("quokka", [{ type: "file", mediaType: "application/pdf", data }], "wombat")
  yield* Tapes.fork(id("quokka"), { as: "copy" })
  yield* Tapes.fork(id("copy"))
  yield* Tapes.archive(id("quokka"))
  yield* Timers.add({ ...id("quokka"), name: "daily", cron: "0 8 * * *", message: "zanzibar", caller: "wombat" })
  yield* Tapes.reset(id("quokka"), { as: "last-year" })
  yield* tell("quokka", "zanzibar again", "wombat")
  yield* Timers.add({ ...id("quokka"), name: "daily", cron: "0 8 * * *", message: "zanzibar", caller: "wombat" })
  yield* Router.use((router) => router.deliver("shipped", "zanzibar", id("quokka")))
  const message = { kind: "message", id: "m", session: "quokka", at: 0, content: "zanzibar", envelope: {} }
  yield* setAside(store, id("quokka"), { ...message, caller: "wombat" })
  expect((yield* Tapes.search("zanzibar", { namespace })).length).toBeGreaterThan(5)
})

const SECRETS = new RegExp(`zanzibar|quokka|wombat|${btoa("zanzibar ")}`)

const traces = (folder, secrets = SECRETS) =>
  pathsUnder(folder).filter(
    (path) => secrets.test(path) || (Fs.statSync(path).isFile() && secrets.test(Fs.readFileSync(path, "latin1")))
  )

for (const [backend, layer] of Object.entries(durable)) {
  describe.skipIf(lacks(backend))(backend, () => {
    for (const subject of [{ session: "quokka" }, { caller: "wombat" }]) {
      it.live(`erasing by ${Object.keys(subject)} leaves nothing of it, and all of the rest`, () =>
        Effect.gen(function* () {
          const folder = yield* scratch
          const store = yield* open(layer(folder))
          const d = office(store)
          yield* d.provide(
            Effect.gen(function* () {
              yield* fill(d)
              const [other, hasFiles] = [yield* Tapes.read(id("other")), backend in backends]
              expect(traces(folder).length > 0).toBe(hasFiles)
              const { sessions } = yield* Tapes.erase({ namespace, ...subject }, { dryRun: true })
              expect(yield* names).toEqual([...sessions, "other"].sort())
              expect(sessions).toHaveLength(7)

              const erased = yield* Tapes.erase({ namespace, ...subject })
              expect(erased).toEqual({ sessions, unreadable: [], isPurged: hasFiles })
              expect([traces(folder), yield* names, yield* store.inboxes()]).toEqual([[], ["other"], []])
              expect(yield* Tapes.read(id("other"))).toEqual(other)
              expect(yield* Tapes.search("harmless", { namespace })).toHaveLength(2)
              expect((yield* Tapes.erase({ namespace, ...subject })).sessions).toEqual([])

              yield* d.tell("quokka", "new", "bob")
              expect(d.requests.at(-1).messages).toHaveLength(1)
            })
          )
        })
      )
    }
  })
}

for (const [backend, layer] of Object.entries(backends)) {
  it.live(`${backend}: a runtime does not take a new tape of the same length for the erased one`, () =>
    Effect.gen(function* () {
      const store = yield* open(layer(yield* scratch))
      const [first, second] = [0, 1].map(() => world({ host: [Layer.succeed(TapeStore, store)] }))
      yield* first.provide(
        Effect.gen(function* () {
          yield* first.run("zanzibar")
          yield* Tapes.erase(id("s"))
          yield* Effect.promise(() => Effect.runPromise(second.provide(second.run("new"))))
          yield* first.run("next")
        })
      )
      expect(first.requests.at(-1).messages[0].content).toBe("new")
    })
  )
}

for (const [backend, layer] of Object.entries(backends)) {
  it.live(`${backend}: a caller's timer that was removed leaves no byte in another's session`, () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const d = office(yield* open(layer(folder)))
      const daily = (session, name, message, caller) =>
        Timers.add({ ...id(session), name, cron: "@daily", message, caller })
      yield* d.provide(
        Effect.gen(function* () {
          yield* Effect.all([d.tell("other", "hi", "bob", { key: "k" }), daily("other", "kept", "harmless", "bob")])
          for (const session of ["other", "quokka"])
            yield* Effect.all([daily(session, "n", "zanzibar", "wombat"), Timers.remove("n", id(session))])
          yield* Effect.all([Tapes.erase({ namespace, caller: "wombat" }), Tapes.erase(id("quokka"))])
          expect(traces(folder)).toEqual([])
          expect(yield* Timers.list(id("other"))).toMatchObject([{ content: "harmless" }])
          yield* d.tell("other", "hi", "bob", { key: "k" })
          expect(d.requests).toHaveLength(1)
        })
      )
    })
  )

  for (const first of ["hold", "bg hold"]) {
    it.live(`${backend}: a session that is erased during "${first}" leaves no byte`, () =>
      Effect.gen(function* () {
        const folder = yield* scratch
        const d = office(yield* open(layer(folder)))
        yield* d.provide(
          Effect.gen(function* () {
            const router = yield* Router
            const say = (content) => router.submit({ session: "quokka", content }, { caller: "wombat" })
            yield* Effect.all([say(first), d.held, say("zanzibar")])
            const erasing = yield* Effect.forkChild(Tapes.erase({ namespace, caller: "wombat" }))
            yield* Effect.all([settle, d.release, Fiber.join(erasing), router.idle({ session: "quokka" })])
            expect([traces(folder, /zanzibar|wombat/), yield* names]).toEqual([[], []])
            // The router has taken the session's lease again, which stores its id.
            yield* Tapes.erase({ namespace, caller: "wombat" })
          })
        )
        expect(traces(folder)).toEqual([])
      })
    )
  }
}

it.effect("a store with no optional member is erased, and an envelope cannot lead to another's session", () => {
  const { acquire, append, enqueue, inbox, inboxes, list, read, remove } = Effect.runSync(MemoryTapeStore.make)
  const d = office({ acquire, append, enqueue, inbox, inboxes, list, read, remove })
  return Effect.gen(function* () {
    yield* fill(d)
    yield* Capstan.processInbound({ session: "quokka", content: "hi", forkOf: "other" }, { caller: "wombat" })
    expect(yield* Tapes.erase({ namespace, caller: "wombat" })).toMatchObject({ isPurged: false })
    expect([yield* names, yield* inboxes()]).toEqual([["other"], []])
  }).pipe(d.provide)
})

it.live("SQLite's files are cleared while another process has them open", () =>
  Effect.gen(function* () {
    const folder = yield* scratch
    yield* openChild("sqlite", folder)
    const d = office(yield* open(backends.sqlite(folder)))
    yield* d.provide(Effect.andThen(d.tell("quokka", "zanzibar", "wombat"), Tapes.erase(id("quokka"))))
    expect(traces(folder)).toEqual([])
  })
)

it.effect("a caller takes a shared session with them, even through an aside or a timer, wherever erasing dies", () =>
  Effect.gen(function* () {
    for (let writes = 0, isDone = false; !isDone; writes++) {
      const store = yield* MemoryTapeStore.make
      const d = office(store)
      yield* d.provide(
        Effect.gen(function* () {
          yield* Effect.all([d.tell("other", "hi", "bob"), d.tell(here.session, "fg task", "bob")])
          yield* d.hold({ caller: "bob" })
          yield* d.say("zanzibar", { caller: "wombat", preferred: { action: "process" } })
          yield* Effect.all([settle, d.release, d.idle])
          yield* Timers.add({ ...id("later"), name: "n", cron: "@daily", message: "zanzibar", caller: "wombat" })
          expect(yield* names).toContainEqual(expect.stringContaining(".aside-"))
        })
      )
      let left = writes
      const dying =
        (write) =>
        (...given) =>
          left-- > 0 ? write(...given) : Effect.fail(new StoreError({ reason: "io", message: "Dead" }))
      const erase = Tapes.erase({ namespace, caller: "wombat" })
      const mortal = { ...store, append: dying(store.append), remove: dying(store.remove) }
      isDone = yield* Effect.isSuccess(Effect.provideService(erase, TapeStore, mortal))
      expect(yield* Effect.provideService(Effect.andThen(erase, names), TapeStore, store)).toEqual(["other"])
      expect([yield* store.inboxes(), yield* store.list(`${namespace}\0sidecars\0${here.session}`)]).toEqual([[], []])
    }
  })
)

it.effect("erasing waits for a running turn, and the messages behind that get no turn", () => {
  const d = office(undefined)
  return Effect.gen(function* () {
    yield* Effect.all([d.hold(), d.say("zanzibar")])
    const erasing = yield* Effect.forkChild(Tapes.erase(id(here.session)))
    yield* Effect.all([settle, d.release, Fiber.join(erasing), d.idle])
    expect([yield* names, yield* d.store.inboxes()]).toEqual([[], []])
    expect(JSON.stringify(d.requests)).not.toContain("zanzibar")
  }).pipe(d.provide)
})

it.effect("a message that a router has read does not start an erased session again", () => {
  const d = office(undefined)
  return Effect.gen(function* () {
    yield* Effect.scoped(
      Effect.gen(function* () {
        const lease = yield* d.store.acquire(id(here.session))
        yield* Effect.all([d.say("zanzibar"), settle, d.store.remove(lease)])
      })
    )
    yield* d.idle
    expect([yield* names, d.requests]).toEqual([[], []])
  }).pipe(d.provide)
})

it.effect("erasing a fork or a child leaves its source, and a subject is one session or one caller", () => {
  const d = office(undefined)
  return Effect.gen(function* () {
    yield* Effect.all([d.tell("s", "fg task", "ada"), d.tell("s/mine", "hi", undefined), Tapes.fork(id("s"))])
    const [child] = yield* Tapes.list(namespace, { parent: "s" })
    for (const session of ["s.fork-1", child.session])
      expect((yield* Tapes.erase(id(session))).sessions).toEqual([session])
    for (const wrong of [
      { namespace, caller: undefined },
      { ...id("s"), caller: "ada" }
    ])
      expect((yield* Effect.flip(Tapes.erase(wrong)))._tag).toBe("InvalidInput")
    yield* Tapes.erase(id("s"))
    expect(yield* names).toEqual(["s/mine"])
  }).pipe(d.provide)
})

it.effect("a listing has pages, callers and parents", () => {
  const d = office(undefined)
  const listed = (options) => Effect.map(Tapes.list(namespace, options), (all) => all.map(({ session }) => session))
  return Effect.gen(function* () {
    yield* Effect.all([d.tell("a", "hi", { id: 1, of: 2 }), d.tell("b", "fg x", "bob"), d.tell("c", "hi", "bob")])
    yield* d.tell("a", "hi", "bob")
    expect(yield* Tapes.list(namespace, { parent: "b" })).toMatchObject([{ caller: "bob", parent: "b" }])
    expect(yield* listed({ caller: { of: 2, id: 1 } })).toEqual(["a"])
    expect(yield* listed({ caller: "bob", parent: null, offset: 1 })).toEqual(["c"])
    expect([yield* listed({ offset: 1, limit: 1 }), yield* listed({ limit: 0 })]).toEqual([["b"], []])
    expect((yield* Effect.flip(listed({ offset: -1 })))._tag).toBe("InvalidInput")
  }).pipe(d.provide)
})

it.effect("an export with children is imported whole or not at all, and a child that waits goes on in the copy", () => {
  const d = office(undefined)
  return Effect.gen(function* () {
    yield* Effect.all([d.tell("s", "fg task", "ada"), d.tell("s", "fg pay", "ada")])
    const lines = yield* Stream.runCollect(Tapes.export(id("s"), { children: true }))
    const before = yield* names
    const importing = (given, as) => Tapes.import(Stream.fromIterable(given), { namespace, as })
    expect((yield* Effect.flip(importing(lines.slice(0, -1), "t"))).message).toContain("ends here")
    expect(yield* names).toEqual(before)

    const { children } = yield* importing(lines, "t")
    expect(children.toSorted()).toEqual(before.slice(1).map((name) => `t${name.slice(1)}`))
    expect(yield* Tapes.list(namespace, { parent: "t" })).toHaveLength(2)
    yield* Tapes.erase(id("s"))
    const [ask] = yield* Approvals.list(id("t"))
    const router = yield* Router
    yield* Effect.all([router.answer(ask.id, { approved: true }, { session: "t" }), router.idle({ session: "t" })])
    expect(d.paid).toHaveLength(1)
    for (const session of yield* names) expect((yield* Tapes.verify(id(session))).violations).toEqual([])
  }).pipe(d.provide)
})

describe("notes", () => {
  const saving = ({ messages }) => {
    const { content, role } = messages.at(-1)
    return role === "tool"
      ? "ok"
      : call(content === "?" ? "memory.search" : "memory.save", content === "?" ? {} : { text: content })
  }
  const noting = (store) => {
    const d = office(store, { plugins: [memory], script: saving, config: { memory: { recall: 0 } } })
    const found = Effect.map(d.tell("reader", "?", "bob"), () => d.requests.at(-1).messages.at(-1).content)
    const fill = Effect.andThen(d.tell("other", "harmless", "bob"), d.tell("quokka", "zanzibar", "wombat"))
    return { ...d, found, fill }
  }

  for (const [backend, layer] of Object.entries(durable).filter(([name]) => !lacks(name))) {
    it.live.each([{ session: "quokka" }, { caller: "wombat" }])(
      `${backend}: those of %j go, and no others`,
      (subject) =>
        Effect.gen(function* () {
          const folder = yield* scratch
          const { fill, found, provide } = noting(yield* open(layer(folder)))
          yield* Effect.gen(function* () {
            yield* fill
            // The note is all that is left of them.
            yield* Tapes.delete(id("quokka"))
            yield* Tapes.erase({ namespace, ...subject })
            expect([traces(folder), yield* found]).toEqual([[], expect.stringMatching(/^.*harmless$/)])
          }).pipe(provide)
        })
    )
  }

  it.live("that a killed erasure had taken out of their tape come back with the next", () => {
    const { fill, found, provide, store } = noting()
    const append = (lease, ...rest) =>
      lease.tape.session === "notes"
        ? Effect.fail(new StoreError({ reason: "io", message: "Dead" }))
        : store.append(lease, ...rest)
    return Effect.gen(function* () {
      yield* fill
      yield* Effect.flip(Effect.provideService(Tapes.erase(id("quokka")), TapeStore, { ...store, append }))
      yield* Tapes.erase(id("quokka"))
      expect(yield* found).toMatch(/^.*harmless$/)
      expect(JSON.stringify(yield* store.list("default\0memory"))).not.toContain("spare")
    }).pipe(provide)
  })
})
