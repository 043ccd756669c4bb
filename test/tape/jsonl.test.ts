import { describe, expect, it } from "@effect/vitest"
import { Effect, Logger, Stream } from "effect"
import { Tapes, TapeStore } from "effect-capstan/tape"
import * as Fs from "node:fs"
import { join } from "node:path"
import { openChild } from "./processes.ts"
import { backends, entries, open, pathsUnder, scratch, snapshot, tape, using, write } from "./stores.ts"

const { jsonl } = backends
const fields = { data: "é😀" }
const waiting = { key: "waiting", data: "é" }

/** A closed store whose tape has a header and two commits of two entries. The second consumed an inbox item. */
const written = Effect.gen(function* () {
  const folder = yield* scratch
  yield* using(jsonl(folder), (store) =>
    Effect.all([
      store.enqueue(tape, { key: "used", data: 1 }),
      store.enqueue(tape, waiting),
      write(store, 2, fields),
      write(store, 2, fields, ["used"])
    ])
  )
  const find = (pattern) => pathsUnder(folder).find((path) => pattern.test(path))
  return { folder, file: find(/[0-9a-f]{32}\.jsonl$/), inbox: find(/\.inbox\.jsonl$/) }
})

const edit = (path, change) => Fs.writeFileSync(path, change(Fs.readFileSync(path, "utf8")))
const lines = (change) => (text) => change(text.split("\n")).join("\n")

const logsOf = (effect) => {
  const logs = []
  const logger = Logger.layer([Logger.make(({ message }) => logs.push(String(message)))])
  return Effect.as(Effect.provide(effect, logger), logs)
}

describe("files as people save them", () => {
  const variants = {
    CRLF: (text) => text.replaceAll("\n", "\r\n"),
    "a BOM": (text) => `\ufeff${text}`,
    "blank lines": (text) => `\n${text.replaceAll("\n", "\n\n \t\n")}`,
    "no last newline": (text) => text.trimEnd(),
    "all of these": (text) => `\ufeff\r\n${text.replaceAll("\n", "\r\n\r\n").trimEnd()}`
  }
  it.effect.each(Object.keys(variants))("with %s, they read the same and take more", (name) =>
    Effect.gen(function* () {
      const { folder, file, inbox } = yield* written
      for (const path of [file, inbox, join(folder, "capstan-tapes.json")]) edit(path, variants[name])
      const store = yield* open(jsonl(folder))
      expect(yield* store.read(tape)).toEqual(entries(0, 4, fields))
      expect(yield* store.inbox(tape)).toEqual([waiting])
      expect(yield* logsOf(write(store, 1, fields, ["waiting"]))).toEqual([])
      expect(yield* store.read(tape)).toEqual(entries(0, 5, fields))
      expect(yield* store.inbox(tape)).toEqual([])
    })
  )

  it.effect("a copy beside a tape is not listed", () =>
    Effect.gen(function* () {
      const { folder, file } = yield* written
      Fs.copyFileSync(file, file.replace(".jsonl", " copy.jsonl"))
      expect(yield* using(jsonl(folder), (store) => store.list("n"))).toEqual([
        { session: "s", length: 4, updatedAt: 1 }
      ])
    })
  )
})

describe("a torn write", () => {
  it.effect("cut at any byte, is undone whole with its inbox item, reported and set aside", () =>
    Effect.gen(function* () {
      const { folder, file, inbox } = yield* written
      const [whole, wholeInbox] = [Fs.readFileSync(file), Fs.readFileSync(inbox)]
      const start = whole.indexOf('{"entry":{"position":2')
      const store = yield* open(jsonl(folder))
      for (let cut = start + 1; cut < whole.length - 1; cut++) {
        Fs.writeFileSync(file, whole.subarray(0, cut))
        Fs.writeFileSync(inbox, wholeInbox)
        Fs.rmSync(`${file}.torn`, { force: true })
        const reading = Effect.map(store.read(tape), (found) => expect(found).toEqual(entries(0, 2, fields)))
        expect(yield* logsOf(reading)).toEqual([expect.stringContaining(`${file}:4: skipped a torn write`)])
        expect(Fs.statSync(file).size).toBe(cut)

        expect(yield* logsOf(write(store, 1, fields))).toContainEqual(expect.stringContaining(`${file}:4: repaired`))
        expect(Fs.readFileSync(`${file}.torn`).subarray(0, -1)).toEqual(whole.subarray(start, cut))
        expect(yield* store.read(tape)).toEqual(entries(0, 3, fields))
        expect(yield* store.inbox(tape)).toEqual([{ key: "used", data: 1 }, waiting])
      }
    })
  )

  it.effect("gives back the item that it consumed, though others have arrived since", () =>
    Effect.gen(function* () {
      const { folder, file } = yield* written
      const store = yield* open(jsonl(folder))
      const late = { key: "late", data: 2 }
      yield* store.enqueue(tape, late)
      edit(file, (text) => text.slice(0, -5))
      expect(yield* logsOf(write(store, 1))).toEqual([expect.stringContaining(`${file}:4: repaired`)])
      expect(yield* store.inbox(tape)).toEqual([{ key: "used", data: 1 }, waiting, late])
    })
  )

  it.effect("of an inbox item leaves its key free", () =>
    Effect.gen(function* () {
      const { folder, inbox } = yield* written
      Fs.appendFileSync(inbox, '{"key":"late","da')
      const store = yield* open(jsonl(folder))
      expect(yield* store.inbox(tape)).toEqual([waiting])
      const late = { key: "late", data: 2 }
      expect(yield* logsOf(store.enqueue(tape, late))).toEqual([expect.stringContaining(`${inbox}:5: repaired`)])
      expect(yield* store.inbox(tape)).toEqual([waiting, late])
    })
  )
})

describe("damage", () => {
  const damages = {
    "a line that is not JSON": [lines((all) => all.with(2, "{oops")), 3],
    "a line that is not an entry": [lines((all) => all.with(2, "[]")), 3],
    "a lost line": [lines((all) => all.toSpliced(2, 1)), 3],
    "a lost first entry": [lines((all) => all.toSpliced(1, 1)), 2],
    "a repeated line": [lines((all) => all.toSpliced(2, 0, all[2])), 4],
    "a bad line after blank ones": [lines((all) => all.with(2, "\r\n\r\n{oops")), 5],
    "a lost header": [lines((all) => all.slice(1)), 1],
    "another tape's header": [(text) => text.replace('"s"', '"other"'), 1],
    "an emptied file": [() => "", 1],
    "UTF-16": [(text) => Buffer.from(`\ufeff${text}`, "utf16le"), 1],
    "Latin-1": [(text) => Buffer.from(text, "latin1"), 4]
  }
  it.effect.each(Object.keys(damages))("%s is an error with the file and line, and is left as it is", (name) =>
    Effect.gen(function* () {
      const [change, line] = damages[name]
      const { folder, file } = yield* written
      edit(file, change)
      const before = Fs.readFileSync(file)
      const store = yield* open(jsonl(folder))
      for (const from of [0, "anchor"]) {
        const error = yield* Effect.flip(Effect.scoped(Effect.andThen(store.acquire(tape), store.read(tape, { from }))))
        expect(error).toMatchObject({ reason: "corrupt", message: expect.stringContaining(`${file}:${line}:`) })
      }
      expect(Fs.readFileSync(file)).toEqual(before)
    })
  )

  /** The tape "s" is damaged, and "sound" is beside it. */
  const besideDamage = Effect.fnUntraced(function* (change) {
    const { folder, file } = yield* written
    const sound = { ...tape, session: "sound" }
    const store = yield* open(jsonl(folder))
    const said = { position: 0, at: 0, kind: "message", message: { role: "user", content: "tea" } }
    yield* Effect.scoped(Effect.flatMap(store.acquire(sound), (lease) => store.append(lease, [said])))
    edit(file, change)
    return { file, sound, on: Effect.provideService(TapeStore, store) }
  })
  const sessions = Effect.map(Tapes.list("n"), (all) => all.map(({ session }) => session))

  it.effect.each([
    ["in the middle", lines((all) => all.with(2, "{oops"))],
    ["at the end", (text) => `${text}<<<<<<<\n>>>>>>>\n`],
    ["to every entry", lines((all) => [all[0], "x", "y"])]
  ])("%s leaves the tape listed, and is passed over by a search of all", ([, change]) =>
    Effect.gen(function* () {
      const { file, on } = yield* besideDamage(change)
      expect((yield* on(sessions)).sort()).toEqual(["s", "sound"])
      const finds = Effect.map(Tapes.search("tea", { namespace: "n" }), (hits) => expect(hits).toHaveLength(1))
      expect(yield* logsOf(on(finds))).toEqual([expect.stringContaining(file)])
      for (const reading of [Tapes.search("tea", tape), Tapes.verify(tape), Tapes.reset(tape)]) {
        expect(yield* Effect.flip(on(reading))).toMatchObject({ reason: "corrupt" })
      }
    })
  )

  it.effect("to a header stops nothing that is done to another session", () =>
    Effect.gen(function* () {
      const { on, sound } = yield* besideDamage(() => "")
      expect(yield* on(Tapes.search("tea", sound))).toHaveLength(1)
      expect(yield* on(Stream.runCollect(Tapes.export(sound)))).toHaveLength(2)
      expect(yield* on(Tapes.reset(sound))).toEqual({ session: "sound.archive-1", length: 1 })
    })
  )

  it.effect("in the middle does not keep a session from being deleted", () =>
    Effect.gen(function* () {
      const { on } = yield* besideDamage(lines((all) => all.with(2, "{oops")))
      expect(yield* on(Tapes.delete(tape))).toBe(4)
      expect(yield* on(sessions)).toEqual(["sound"])
    })
  )

  it.effect("a newer format is refused, untouched", () =>
    Effect.gen(function* () {
      const { folder, file } = yield* written
      for (const path of [file, join(folder, "capstan-tapes.json")]) {
        edit(path, (text) => `${text.replace('"capstan":1', '"capstan":2')}\n`)
        const before = snapshot(folder)
        const error = yield* Effect.flip(using(jsonl(folder), (store) => write(store, 1)))
        expect(error).toMatchObject({ reason: "format", message: expect.stringMatching(/format 2.*Upgrade/) })
        expect(snapshot(folder)).toEqual(before)
      }
    })
  )
})

describe("the lock", () => {
  it.effect("refuses a second writer by name, admits readers, and passes on when its holder is killed", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const holder = yield* openChild("jsonl", folder, { flags: ["--no-experimental-sqlite"] })
      yield* holder.ask("write", 1)
      const store = yield* open(jsonl(folder))
      for (const attempt of [write(store, 1), store.enqueue(tape, waiting)]) {
        const message = expect.stringContaining(`Process ${holder.pid} is writing to ${folder}`)
        expect(yield* Effect.flip(attempt)).toMatchObject({ reason: "locked", message })
      }
      expect(yield* store.read(tape)).toEqual(entries(0, 1))
      yield* holder.kill
      yield* write(store, 1)
      expect(yield* store.read(tape)).toEqual(entries(0, 2))
    })
  )

  it.live("goes to one of the processes that start together", () =>
    Effect.gen(function* () {
      const child = openChild("jsonl", yield* scratch)
      const children = yield* Effect.all([child, child, child], { concurrency: "unbounded" })
      const attempt = (it) =>
        Effect.match(it.ask("write", 1), { onSuccess: () => "wrote", onFailure: (error) => error.reason })
      const outcomes = yield* Effect.forEach(children, attempt, { concurrency: "unbounded" })
      expect(outcomes.toSorted((a, b) => a.localeCompare(b))).toEqual(["locked", "locked", "wrote"])
    })
  )

  it.effect("from another machine holds until it goes untouched", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const lock = join(folder, "writer-7-1-abcdef-01.lock")
      Fs.writeFileSync(lock, "")
      const store = yield* open(jsonl(folder))
      expect((yield* Effect.flip(write(store, 1))).reason).toBe("locked")
      Fs.utimesSync(lock, 0, 0)
      yield* write(store, 1)
      expect(Fs.existsSync(lock)).toBe(false)
    })
  )

  it.effect("once lost, lets its holder write no more", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const store = yield* open(jsonl(folder))
      const lease = yield* store.acquire(tape)
      Fs.rmSync(pathsUnder(folder).find((path) => path.endsWith(".lock")))
      expect((yield* Effect.flip(store.append(lease, entries(0, 1)))).reason).toBe("locked")
      expect(yield* store.read(tape)).toEqual([])
    })
  )
})
