import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { memory } from "effect-capstan/builtin"
import { JsonlTapeStore, MemoryTapeStore, SqliteTapeStore, Tapes, TapeStore } from "effect-capstan/tape"
import { join } from "node:path"
import { call, results, world } from "../harness.ts"
import { temporaryFolder } from "../package/workspace.ts"

const root = temporaryFolder()
const NOTES = { namespace: "default\0memory", session: "notes" }
const textsIn = (content = "") => [...content.matchAll(/^- note-\w+ \(.*?\): (.*)$/gm)].map(([, text]) => text)
const idIn = ({ content }) => /note-\w+/.exec(content)[0]

/** A model that makes the call that its message spells out, and answers with the result. */
const desk = (config = {}, store = MemoryTapeStore.layer) => {
  const script = (request) => {
    const { role, content } = request.messages.at(-1)
    if (role === "tool") return JSON.stringify(results(request).at(-1))
    return content.startsWith("[") ? call(...JSON.parse(content)) : "ok"
  }
  const runtime = { config: { memory: config } }
  const { agent, provide, requests, logs } = world({ script, plugins: [memory], host: [store], runtime })
  const use = (name, args = {}, where = {}) =>
    Effect.map(agent.run(JSON.stringify([`memory.${name}`, args]), where), (text) => JSON.parse(text))
  const save = (...texts) => Effect.forEach(texts, (text) => use("save", { text }))
  const found = (args = {}, where = {}) => Effect.map(use("search", args, where), ({ content }) => textsIn(content))
  const recalled = (prompt, where = {}) =>
    Effect.map(agent.run(prompt, where), () => {
      const before = requests.at(-1).messages.at(-2)
      return textsIn(before?.role === "user" ? before.content : "")
    })
  return { use, save, found, recalled, logs, run: (body) => provide(Effect.gen(body)) }
}

it.live.each([
  ["SQLite", () => SqliteTapeStore.layer({ filename: join(root, "tapes.db") })],
  ["JSONL", () => JsonlTapeStore.layer({ directory: join(root, "jsonl") })]
])("on %s, notes outlast a restart, stay in their namespace, and are no session", ([, store]) =>
  Effect.gen(function* () {
    const [first, second] = [desk({}, store()), desk({}, store())]
    const saved = yield* first.run(function* () {
      return yield* first.use("save", { text: "Ada likes\ntea." }, { session: "s" })
    })
    yield* second.run(function* () {
      const other = { namespace: "other" }
      expect((yield* Tapes.list("default")).map(({ session }) => session)).toEqual(["s"])
      expect([yield* second.recalled("tea", other), yield* second.found({}, other)]).toEqual([[], []])
      expect(yield* second.use("forget", { id: idIn(saved) }, other)).toMatchObject({ status: "error" })
      expect(yield* second.recalled("Hello")).toEqual(["Ada likes tea."])
      yield* second.use("forget", { id: idIn(saved) })
      expect(yield* second.recalled("tea")).toEqual([])
      expect(yield* (yield* TapeStore).read(NOTES)).toEqual([])
    })
  })
)

it.effect("recall gives the best matches and then the latest, and none twice until an anchor", () => {
  const { save, found, recalled, run } = desk({ recall: 2 })
  const notes = ["Deployments go out on Friday.", "The café is 東京.", "The tests are slow.", "The user is Ada."]
  const s = { session: "s" }
  return run(function* () {
    yield* save(...notes)
    expect(yield* recalled("When do we deploy?", s)).toEqual([notes[0], notes[3]])
    expect(yield* recalled("And deploy again", s)).toEqual([])
    expect(yield* recalled("Run a test", s)).toEqual([notes[2]])
    yield* Tapes.handoff({ namespace: "default", ...s }, { name: "n", summary: "s" })
    expect(yield* recalled("deploy", s)).toEqual([notes[0], notes[3]])
    expect(yield* found({ query: "the CAFE" })).toEqual([notes[1], notes[3], notes[2]])
    expect(yield* found({ query: "東京" })).toEqual([notes[1]])
  })
})

it.effect("sessions that save at once lose nothing and pass no limit, and a full memory can still be changed", () => {
  const { use, found, run } = desk({ maxNotes: 25 })
  return run(function* () {
    const texts = Array.from({ length: 40 }, (_, index) => `Fact ${index}`)
    const outcomes = yield* Effect.forEach(texts, (text) => use("save", { text }), { concurrency: "unbounded" })
    const kept = texts.filter((_, index) => outcomes[index].status === "ok")
    expect(outcomes.filter(({ content }) => content.includes("full, at 25 notes"))).toHaveLength(15)
    expect((yield* use("search")).content).toMatch(/5 more. Go on with offset 20/)
    expect(new Set([...(yield* found()), ...(yield* found({ offset: 20 }))])).toEqual(new Set(kept))

    const replaces = idIn(yield* use("save", { text: kept[0] }))
    for (const _ of [1, 2]) expect((yield* use("save", { text: "New", replaces })).status).toBe("ok")
    expect((yield* use("save", { text: "Newer", replaces })).content).toMatch(/There is no note/)
    expect(new Set([...(yield* found()), ...(yield* found({ offset: 20 }))])).toEqual(
      new Set([...kept.slice(1), "New"])
    )
    for (const text of [" \n", "x".repeat(1001)])
      expect((yield* use("save", { text, replaces: idIn(outcomes[1]) })).status).toBe("error")
  })
})

it.effect("a read stays short however often notes change", () => {
  const { use, save, found, run } = desk()
  return run(function* () {
    let [, last] = yield* save("Kept", "Count 0")
    for (let n = 1; n <= 80; n++) last = yield* use("save", { text: `Count ${n}`, replaces: idIn(last) })
    expect(yield* found()).toEqual(["Count 80", "Kept"])
    expect((yield* (yield* TapeStore).read(NOTES, { from: "anchor" })).length).toBeLessThan(72)
  })
})

it.effect("damaged notes cost no turn, and are not written over", () => {
  const { use, recalled, logs, run } = desk()
  return run(function* () {
    const store = yield* TapeStore
    const damage = { position: 0, at: 0, kind: "saved" }
    yield* Effect.scoped(Effect.flatMap(store.acquire(NOTES), (lease) => store.append(lease, [damage])))
    expect(yield* recalled("Hello")).toEqual([])
    expect(logs[0]).toMatch(/Entry 0 of the notes is damaged/)
    expect(yield* use("save", { text: "a" })).toMatchObject({
      status: "error",
      content: expect.stringContaining("damaged")
    })
    expect(yield* store.read(NOTES)).toEqual([damage])
  })
})
