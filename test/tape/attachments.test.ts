import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Prompt, Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { ModelCall } from "effect-capstan/stage"
import { messagesOf, reportOn, requestAt, Tapes, TapeStore, violationsIn } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { desk } from "../channel/desk.ts"
import { call, restarts, scripted, tape } from "../harness.ts"
import { durable, lacks, scratch } from "./stores.ts"

const dataOf = (word) => Buffer.from(word.repeat(999)).toString("base64")
const pdf = (word) => ({ type: "file", mediaType: "application/pdf", data: dataOf(word), name: `${word}.pdf` })
const withPdf = (word) => [{ type: "text", text: `read ${word}` }, pdf(word)]
const note = (word) => ({ type: "text", text: `[Attachment no longer shown (${word}.pdf, application/pdf)]` })
const id = (session = "s") => ({ namespace: "default", session })
const copies = (value, word) => JSON.stringify(value).split(dataOf(word)).length - 1
const shown = ({ messages }) =>
  messages
    .flatMap(({ content }) => (Array.isArray(content) ? content.flatMap(({ name }) => name?.[0] ?? []) : []))
    .join("")

/** Each `turn` is a new process. All that is written to the store and read from it is kept. */
const setUp = (options = {}) => {
  const { open, store } = restarts()
  const [written, read, requests] = [[], [], []]
  const wrap = (inner) => ({
    ...inner,
    append: (lease, entries, keys) => (written.push(entries), inner.append(lease, entries, keys)),
    read: (tape, range) => Effect.tap(inner.read(tape, range), (entries) => Effect.sync(() => read.push(entries)))
  })
  const turns = (contents, session = "s") =>
    Effect.gen(function* () {
      const world = open({ wrap, ...options })
      yield* world.provide(Effect.forEach(contents, (content) => world.agent.run(content, { session })))
      requests.push(...world.requests)
    })
  const turn = (content, session) => turns([content], session)
  return { turn, turns, written, read, requests, store, open, provide: Effect.provideService(TapeStore, store) }
}

const rebuilt = (entries) =>
  entries.filter(({ kind }) => kind === "model_call").map(({ position }) => requestAt(entries, position).messages)

describe("an attachment", () => {
  it.effect("is stored once, whoever repeats it, and every reader gets its data", () => {
    const [seen, held] = [[], []]
    const plugin = Plugin.make("p")
      .tool(Tool.make("look"), (_, { modelOutput }) =>
        modelOutput([Prompt.filePart({ mediaType: "image/png", data: Buffer.from(dataOf("a"), "base64") })])
      )
      .observer("all", (entry) => void seen.push(entry))
      .around(ModelCall, "copy", (request, next) => {
        held.push(request)
        return next({ ...request, messages: request.messages.map((each) => ({ ...each })) })
      })
    const script = ({ messages }) => (messages.at(-1).content === "look" ? call("look") : "ok")
    const { turn, written, requests, provide } = setUp({ plugins: [plugin], script })
    return Effect.gen(function* () {
      for (const content of [withPdf("a"), withPdf("a"), "look"]) yield* turn(content)
      expect(copies(written, "a")).toBe(1)
      expect([requests.at(-1), held.at(-1)].map((each) => copies(each, "a"))).toEqual([3, 3])
      const entries = yield* Tapes.read(id())
      expect(rebuilt(entries)).toEqual(requests.map(({ messages }) => messages))
      expect(yield* tape()).toEqual(entries)
      expect(seen).toEqual(entries)
      const followed = yield* Stream.runCollect(Stream.take(Tapes.follow(id()), entries.length))
      expect(followed.map(({ entry }) => entry)).toEqual(entries)
      const [hit] = yield* Tapes.search("read", { namespace: "default" })
      expect(hit.entry.message.content).toEqual(withPdf("a"))
    }).pipe(provide)
  })

  it.effect("goes with a fork, a merge, an archive and an export, and is deleted with its session", () => {
    const { turn, requests, store, provide } = setUp()
    const exported = (session) => Effect.map(Stream.runCollect(Tapes.export(id(session))), (all) => all.join(""))
    return Effect.gen(function* () {
      yield* turn(withPdf("a"))
      yield* turn(withPdf("b"))
      yield* Tapes.fork(id(), { at: 0, as: "fork" })
      expect(copies(yield* exported("fork"), "b")).toBe(0)
      yield* turn([pdf("b"), pdf("c")], "fork")
      yield* Tapes.merge(id("fork"))
      const text = yield* exported("s")
      expect(["a", "b", "c"].map((word) => copies(text, word))).toEqual([1, 1, 1])
      yield* Tapes.import(Stream.make(text), { namespace: "default", as: "imported" })
      yield* Tapes.archive(id(), { as: "archived" })
      for (const session of ["s", "fork"]) yield* Tapes.delete(id(session))
      expect(yield* store.list("default\0sidecars\0s")).toEqual([])
      for (const session of ["imported", "archived"]) {
        yield* turn("and now?", session)
        expect(["a", "b", "c"].map((word) => copies(requests.at(-1), word))).toEqual([1, 2, 1])
      }
    }).pipe(provide)
  })

  it.effect("of a child is stored in the child's session, and the parent's does not reach it", () => {
    const looking = Plugin.make("looking").tool(Tool.make("look"), (_, { modelOutput }) =>
      modelOutput([Prompt.filePart({ mediaType: "image/png", data: Buffer.from(dataOf("b"), "base64") })])
    )
    const plugins = [Plugin.make("team").agent(Agent.make({ name: "kid", plugins: [looking] }))]
    const script = [call("agent.start", { agent: "kid", task: "look" }), call("look"), "seen", "ok"]
    const { turn, requests, store, provide } = setUp({ plugins, script })
    return Effect.gen(function* () {
      yield* turn(withPdf("a"))
      expect(requests.map((each) => `${copies(each, "a")}${copies(each, "b")}`)).toEqual(["10", "00", "01", "10"])
      const [child] = yield* Tapes.list("default", { parent: "s" })
      const sidecars = store.list(`default\0sidecars\0${child.session}`)
      expect(yield* sidecars).toHaveLength(1)
      yield* Tapes.erase(id())
      expect(yield* sidecars).toEqual([])
    }).pipe(provide)
  })

  it.effect("is in the envelope of a turn that another process resumes", () => {
    const { open } = restarts()
    const prompts = []
    const plugins = [Plugin.make("p").loadState("see", ({ envelope }) => void prompts.push(envelope.content))]
    const [first, second] = [open({ script: () => Stream.die("down") }), open({ plugins })]
    return Effect.gen(function* () {
      yield* Effect.exit(first.provide(first.run(withPdf("a"))))
      yield* second.provide(second.agent.resume({ session: "s" }))
      expect(prompts).toEqual([withPdf("a")])
      expect(second.requests[0].messages).toEqual([{ role: "user", content: withPdf("a") }])
    })
  })

  it.effect("is untouched by redaction, and data that looks like a reference stays as it was sent", () => {
    const { turn, requests } = setUp({ runtime: { redact: (text) => text.replaceAll("YWFh", "#") } })
    const content = [pdf("a"), { type: "image", mediaType: "image/png", data: `attachment:${"0".repeat(64)}` }]
    return Effect.gen(function* () {
      yield* Effect.andThen(turn(content), turn("again"))
      expect(requests[1].messages[0].content).toEqual(content)
    })
  })

  it.effect("is named in the error when the store has lost it", () => {
    const { turn, store, provide } = setUp()
    return Effect.gen(function* () {
      yield* Effect.andThen(turn("hello"), turn(withPdf("a")))
      const namespace = "default\0sidecars\0s"
      const [{ session }] = yield* store.list(namespace)
      yield* Effect.scoped(Effect.flatMap(store.acquire({ namespace, session }), store.remove))
      expect((yield* Effect.flip(Tapes.read(id()))).message).toContain(`the store lacks its sidecar "${session}"`)
      const message = expect.stringContaining(session)
      expect(yield* Effect.flip(turn("more"))).toMatchObject({ message })
      expect((yield* Tapes.verify(id())).violations).toEqual([{ law: 1, position: expect.any(Number), message }])
      yield* Tapes.fork(id(), { at: 0, as: "before" })
      yield* turn("more", "before")
    }).pipe(provide)
  })

  it.effect("leaves the router's inbox, and is not read by its later turns", () => {
    const { open, say, idle, requests, store } = desk()
    const read = []
    const kept = (effect) => Effect.tap(effect, (found) => Effect.sync(() => read.push(found)))
    const wrap = (inner) => ({
      ...inner,
      read: (...args) => kept(inner.read(...args)),
      inbox: (...args) => kept(inner.inbox(...args))
    })
    return Effect.gen(function* () {
      yield* Effect.andThen(say(withPdf("a".repeat(20))), idle)
      read.length = 0
      yield* Effect.andThen(say("more"), idle)
      expect([read, yield* store.inbox(id("fake:1")), requests[1]].map((each) => copies(each, "a".repeat(20)))).toEqual(
        [0, 0, 1]
      )
    }).pipe(open({ wrap }))
  })
})

describe.each(Object.keys(durable))("an attachment in %s", (name) => {
  it.effect.skipIf(lacks(name))("is read by the next process, and by a fork that outlives its parent", () =>
    Effect.gen(function* () {
      const layer = durable[name](yield* scratch)
      const agent = Agent.make({ name: "test" })
      const model = scripted(() => "ok")
      const runtime = Capstan.layer({ agents: [agent] }).pipe(Layer.provideMerge([model.layer, layer]))
      const inProcess = Effect.provide(runtime, { local: true })
      yield* inProcess(agent.run(withPdf("a"), { session: "s" }))
      yield* inProcess(Effect.andThen(Tapes.fork(id(), { as: "fork" }), Tapes.delete(id())))
      yield* inProcess(agent.run(withPdf("a"), { session: "fork" }))
      expect(copies(model.requests[1], "a")).toBe(2)
      expect(copies(yield* inProcess(Stream.runCollect(Tapes.export(id("fork")))), "a")).toBe(1)
      expect((yield* inProcess(Tapes.verify(id("fork")))).violations).toEqual([])
    })
  )
})

describe("limits.attachmentTurns", () => {
  const limits = { attachmentTurns: 2 }

  it.effect("leaves a note, which is recorded once, and the data is not read again", () => {
    const { turn, read, requests, provide } = setUp({ limits })
    return Effect.gen(function* () {
      for (const content of [withPdf("a"), "two", "three"]) yield* turn(content)
      read.length = 0
      yield* turn("four")
      expect(copies(read, "a")).toBe(0)
      expect(requests.map(shown)).toEqual(["a", "a", "", ""])
      expect(requests[3].messages[0].content).toEqual([withPdf("a")[0], note("a")])

      const entries = yield* tape()
      const events = entries.filter(({ name }) => name === "tape.attachments_left")
      expect([events.length, copies(entries, "a"), violationsIn(entries)]).toEqual([1, 1, []])
      expect(rebuilt(entries)).toEqual(requests.map(({ messages }) => messages))
      const step = entries.find(({ kind, position }) => kind === "model_call" && position > events[0].position)
      expect(JSON.stringify(yield* reportOn(id(), step.position))).toContain("Old attachments left the context")
      const agents = [Agent.make({ name: "test", limits })]
      const lines = yield* Stream.runCollect(Tapes.export(id()))
      for (const recording of [entries, lines])
        expect(yield* Test.replay({ agents }, recording)).toEqual({ turns: 4, requests: 4 })
    }).pipe(provide)
  })

  it.effect("takes several at a time, the same in one process as in many", () =>
    Effect.gen(function* () {
      const [warm, cold] = [0, 1].map(() => setUp({ limits: { attachmentTurns: 4 } }))
      const contents = [..."abcdefg"].map(withPdf)
      yield* warm.turns(contents)
      for (const content of contents) yield* cold.turn(content)
      expect(warm.requests.map(shown)).toEqual(["a", "ab", "abc", "abcd", "cde", "cdef", "efg"])
      expect(cold.requests).toEqual(warm.requests)
    })
  )

  it.effect("does not count turns that were rewound", () => {
    const { turn, turns, requests, provide } = setUp({ limits })
    return Effect.gen(function* () {
      yield* turns([withPdf("a"), "two", "three"])
      yield* Effect.andThen(Tapes.rewind(id()), Tapes.rewind(id()))
      yield* Effect.andThen(turn("two again"), turn("three again"))
      expect(requests.map(shown)).toEqual(["a", "a", "", "a", ""])
      expect(rebuilt(yield* tape())).toEqual(requests.map(({ messages }) => messages))
    }).pipe(provide)
  })

  it.effect("holds through a merge", () => {
    const { turn, turns, provide } = setUp({ limits })
    return Effect.gen(function* () {
      yield* turn("one")
      yield* Tapes.fork(id(), { as: "fork" })
      yield* turns(["two", "three", "four"])
      yield* turns([withPdf("a"), withPdf("b"), "more"], "fork")
      yield* Tapes.merge(id("fork"))
      expect(shown({ messages: messagesOf(yield* tape()) })).toBe("b")
    }).pipe(provide)
  })

  it.effect("takes out an attachment that a released tape holds inline", () => {
    const { turn, requests, store } = setUp({ limits })
    const entries = [
      { kind: "turn_started", turn: "t", agent: "test" },
      { kind: "message", message: { role: "user", content: withPdf("a") } },
      { kind: "message", message: { role: "assistant", content: [{ type: "text", text: "ok" }] } },
      { kind: "turn_ended", turn: "t", status: "done" }
    ].map((entry, position) => ({ ...entry, position, at: 0 }))
    return Effect.gen(function* () {
      yield* Effect.scoped(Effect.flatMap(store.acquire(id()), (lease) => store.append(lease, entries)))
      yield* Effect.andThen(turn("two"), turn("three"))
      expect(requests.map(shown)).toEqual(["a", ""])
    })
  })

  it.effect("must be a whole number, 1 or more", () =>
    Effect.gen(function* () {
      const { message } = yield* Effect.flip(setUp({ limits: { attachmentTurns: 0 } }).turn("hi"))
      expect(message).toContain("sets attachmentTurns to 0")
    })
  )
})
