import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Capstan } from "effect-capstan"
import { Tapes } from "effect-capstan/tape"
import { FORMAT_VERSION } from "../../src/tape/TapeStore.ts"
import { cpSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { kinds } from "../../src/tape/Tape.ts"
import { id, runtimeOn, stores } from "./sessions.ts"
import { open, scratch } from "./stores.ts"

const fixtures = join(import.meta.dirname, "../fixtures")
const formats = readdirSync(fixtures).filter((name) => name.startsWith("format-"))
const exportOf = (format) => readFileSync(join(fixtures, format, "export.jsonl"), "utf8")
const recordsIn = (text) =>
  text
    .trimEnd()
    .split("\n")
    .slice(1)
    .map((line) => JSON.parse(line))

it.effect.each(formats.flatMap((format) => Object.keys(stores).map((backend) => [format, backend])))(
  "%s opens whole on %s, and its session goes on",
  ([format, backend]) =>
    Effect.gen(function* () {
      const folder = yield* scratch
      if (backend !== "memory") cpSync(join(fixtures, format, backend), folder, { recursive: true })
      const { provide, say, context } = yield* runtimeOn(yield* open(stores[backend](folder)))
      if (backend === "memory") yield* provide(Tapes.import(Stream.make(exportOf(format)), id()))

      expect(recordsIn(yield* provide(Stream.mkString(Tapes.export(id()))))).toEqual(recordsIn(exportOf(format)))
      expect(yield* provide(Tapes.search("订单", id()))).toMatchObject([{ snippet: "我的订单 😀" }])
      expect((yield* provide(Tapes.search("payments made", id())))[0].snippet).toContain("One payment is made.")
      expect(yield* say("我的订单 😀", "s", { key: "first" })).toMatchObject({ output: "Noted." })
      const { status, state } = yield* provide(Capstan.resume(id()))
      expect([status, state.get("turns")]).toEqual(["done", 10])
      expect(yield* context()).toEqual([
        expect.stringContaining("One payment is made."),
        expect.stringContaining('{"order":7}'),
        "From the fork.",
        "pay"
      ])
      expect((yield* provide(Tapes.verify(id()))).violations).toEqual([])
    })
)

it("the current fixture and the format's page have every kind of entry", () => {
  const own = recordsIn(exportOf(`format-${FORMAT_VERSION}`)).filter(({ entry, sidecar }) => entry && !sidecar)
  const later = recordsIn(readFileSync(join(fixtures, "later-kinds.jsonl"), "utf8"))
  expect(new Set([...own, ...later].map(({ entry }) => entry.kind))).toEqual(kinds)
  const page = readFileSync(join(import.meta.dirname, "../../docs/storage/format.md"), "utf8")
  expect([...kinds].filter((kind) => !page.includes(`\n| \`${kind}\``))).toEqual([])
})

it.effect("a session with the kinds of entry that the second release added opens whole, and keeps the laws", () =>
  Effect.gen(function* () {
    const text = readFileSync(join(fixtures, "later-kinds.jsonl"), "utf8")
    const { provide } = yield* runtimeOn(yield* open(stores.memory()))
    yield* provide(Tapes.import(Stream.make(text), id()))
    expect(yield* provide(Tapes.read(id()))).toEqual(recordsIn(text).map(({ entry }) => entry))
    expect((yield* provide(Tapes.verify(id()))).violations).toEqual([])
  })
)
