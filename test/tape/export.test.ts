import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Capstan } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { Tapes } from "effect-capstan/tape"
import { failure, id, inMemory, names, onStores, openStore, runtimeOn, stores } from "./sessions.ts"
import { write } from "./stores.ts"

const exported = Stream.runCollect(Tapes.export(id()))
const importing = (...chunks) => Tapes.import(Stream.make(...chunks), { namespace: "default", as: "t", source: "f" })

onStores("an export carries a session on in every other store", function* ({ say, store, sidecar }) {
  yield* say("first")
  const { turnId } = yield* say("磁带 \0 \ud800 \u2028", "s", { key: "k" })
  yield* write(store, 300, { kind: "from_the_future", more: [1] }, [], id())
  yield* write(store, 1, { name: "unheard.of", extra: true }, [], id())
  const { pending } = yield* say("pay")
  yield* Approvals.answer(pending[0].id, { approved: true })
  const [out, progress] = [[], []]
  const lines = yield* Stream.runCollect(Tapes.export(id(), { onProgress: (each) => out.push(each) }))
  const total = lines.length - 1
  expect(out).toEqual([0, 256, total].map((done) => ({ done, total })))

  for (const name of Object.keys(stores)) {
    const other = yield* runtimeOn(yield* openStore(name))
    const options = { namespace: "default", onProgress: (each) => progress.push(each) }
    const made = yield* other.provide(Tapes.import(Stream.fromIterable(lines), options))
    expect([made, progress.splice(0)]).toEqual([{ session: "s", length: (yield* store.read(id())).length }, out])
    expect([yield* other.store.read(id()), yield* other.sidecar()]).toEqual([yield* store.read(id()), yield* sidecar()])
    expect((yield* other.say("磁带 \0 \ud800 \u2028", "s", { key: "k" })).turnId).toBe(turnId)
    expect(yield* other.provide(Capstan.resume(id()))).toMatchObject({ status: "done", output: "done" })
  }
})

inMemory("CRLF, a BOM, blank lines and where chunks end make no difference", function* ({ say }) {
  yield* say("磁带😀")
  const bytes = Buffer.from(`\uFEFF\r\n${(yield* exported).join(" \n").replaceAll("\n", "\r\n").trimEnd()}`)
  yield* importing(...Array.from(bytes, (byte) => Uint8Array.of(byte)))
  expect(yield* Tapes.read(id("t"))).toEqual(yield* Tapes.read(id()))
})

onStores("a damaged export names its line, and leaves nothing", function* ({ say, store, notes }) {
  yield* say("one", "s", { key: "k" })
  yield* write(store, 300, { name: "n" }, [], id())
  const lines = yield* exported
  const cases = [
    [[], /f:1: this is not the header/],
    [lines.slice(1), /f:1: this is not the header/],
    [[Buffer.from(lines.join(""), "utf16le")], /f:1: this line is not JSON in UTF-8/],
    [lines.with(299, "{oops\n"), /f:300: this line is not JSON/],
    [lines.with(299, Buffer.from([0x22, 0xff, 0x22, 0x0a])), /f:300: this line is not JSON in UTF-8/],
    [lines.with(299, "[]\n"), /f:300: this line is neither/],
    [lines.with(299, lines[299].replace('"name":"n"', '"name":1')), /f:300: .*name/],
    [lines.with(299, lines[299].replace('"n"', `${"[".repeat(999)}${"]".repeat(999)}`)), /f:300: it is nested/],
    [lines.toSpliced(299, 1), /f:300: entry 299 stands where entry 298 should/],
    [lines.slice(0, 300), /f:300: the export ends here, after 299 of/],
    [[...lines, lines[1]], /the header promises only/],
    [lines.with(0, '{"capstan":2}\n'), /^StoreError: f is in tape format 2/]
  ]
  for (const [chunks, message] of cases) {
    expect(yield* failure(importing(...chunks))).toMatch(message)
    expect([yield* store.read(id("t")), yield* notes("t"), yield* names]).toEqual([[], [], ["s"]])
  }
  yield* importing(...lines)
})

inMemory("an import never overwrites a session, or an inbox", function* ({ say, store, context }) {
  yield* say("one")
  yield* store.enqueue(id("t"), { key: "waiting", data: 1 })
  expect(yield* failure(importing(...(yield* exported)))).toMatch(/already a session "t"/)
  yield* say("mine", "t")
  expect(yield* failure(importing(...(yield* exported)))).toMatch(/already a session "t"/)
  expect(yield* context("t")).toEqual(["mine"])
})

it.effect("an export ignores later turns, and fails if its session is reset meanwhile", () =>
  Effect.gen(function* () {
    const { say, provide } = yield* runtimeOn(yield* openStore("memory"))
    yield* say("one")
    const meanwhile = (work) => Stream.runCollect(Tapes.export(id(), { onProgress: ({ done }) => done === 0 && work }))
    const before = yield* provide(exported)
    expect(yield* provide(meanwhile(say("two")))).toEqual(before)
    const replaced = Effect.andThen(Tapes.reset(id()), Effect.replicateEffect(say("other"), 3))
    expect(yield* provide(failure(meanwhile(replaced)))).toMatch(/was reset or deleted/)
  })
)
