import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer, Stream } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Plugin } from "effect-capstan"
import { layerBubblewrap } from "effect-capstan/builtin"
import { Environment, ToolCall } from "effect-capstan/stage"
import { Tapes } from "effect-capstan/tape"
import * as disk from "node:fs"
import { join } from "node:path"
import { call, dyingAfter } from "../../harness.ts"
import { folderWith, local } from "../fs/files.ts"
import { child, deskWith, doing, edit, slash, write } from "./desk.ts"

const id = { namespace: "default", session: "s" }

/** Each path, with a file's mode and bytes. */
const treeOf = (folder) =>
  Object.fromEntries(
    disk.readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => {
      const info = disk.lstatSync(join(folder, name))
      return [name, info.isFile() ? `${info.mode} ${disk.readFileSync(join(folder, name), "latin1")}` : "other"]
    })
  )
const textIn = (folder, name) => disk.readFileSync(join(folder, name), "utf8")
const failure = (work) => Effect.map(Effect.flip(work), ({ message }) => message)

const exactly = (options?) =>
  Effect.gen(function* () {
    const { folder, say, command } = deskWith({ "a.txt": "\uFEFFone\r\ntwo\n", "run.sh": "" }, options)
    disk.writeFileSync(join(folder, "image"), Buffer.of(0, 255, 10, 128))
    disk.chmodSync(join(folder, "run.sh"), 0o750)
    disk.mkdirSync(join(folder, "empty"))
    const before = treeOf(folder)
    yield* say("hello")
    const calls = [edit("a.txt", "one", "1"), write("image", "x"), write("run.sh", "y"), write("empty/b/c/d", "z")]
    const asked = doing(
      ...calls,
      call("pay", { amount: 1 }),
      child(edit("a.txt", "two", "2"), call("pay", { amount: 2 }))
    )
    yield* say(asked)
    expect(textIn(folder, "a.txt")).toBe("\uFEFF1\r\n2\n")
    const report = yield* command("undo")
    expect(report.split("\n").slice(1)).toEqual([
      ...["Restored:", "  a.txt", "  image", "  run.sh", "Removed:", "  empty/b/c/d"],
      ...["Not undone. Whatever these did remains:", '  pay {"amount":1}', '  pay {"amount":2}']
    ])
    expect(treeOf(folder)).toEqual(before)
    const { messages } = yield* say("again")
    expect(messages.map(({ role }) => role)).toEqual(["user", "assistant", "user", "user"])
    expect(messages[2].content.split("\n").slice(1)).toEqual(['- pay {"amount":1}', '- pay {"amount":2}'])
  })

it.effect("puts back bytes, modes, folders and the conversation, and lists the calls that remain", () => exactly())

const program = process.env.CAPSTAN_TEST_BWRAP
it.live.skipIf(!program)("does so in the sandbox", () =>
  exactly({ environment: (workspace) => layerBubblewrap({ workspace, program }) })
)

it.effect("lists the turns, goes back to one, and refuses what names none", () =>
  Effect.gen(function* () {
    const { say, command } = deskWith()
    expect(yield* failure(command("undo"))).toBe("This session has no turn to take back.")
    for (const text of ["one", "two\nlines", "three"]) yield* say(text)
    expect(yield* command("rewind")).toMatch(/^ {2}1 {2}one\n {2}2 {2}two lines\n {2}3 {2}three\n/)
    expect(yield* failure(command("rewind 4"))).toContain("There is no turn 4")
    expect(yield* failure(command("rewind 0"))).toContain("Give the number")
    expect(yield* failure(command("undo 2"))).toContain("use /rewind")
    expect(yield* command("rewind 2")).toBe("Took back turns 2 to 3: two lines")
    expect(yield* command("undo")).toBe("Took back turn 1: one")
    expect(yield* failure(command("undo"))).toBe("This session has no turn to take back.")
  })
)

it.effect("leaves and names what has been edited, given another mode, removed or replaced by a link", () =>
  Effect.gen(function* () {
    const { folder, say, command } = deskWith({ a: "1", b: "1", c: "1", "d/e": "1" })
    const elsewhere = folderWith({ e: "2" })
    yield* say(doing(...["a", "b", "c", "d/e", "new/f"].map((path) => write(path, "2"))))
    for (const path of ["a", "new/f"]) disk.writeFileSync(join(folder, path), "mine")
    disk.chmodSync(join(folder, "b"), 0o700)
    for (const path of ["c", "d"]) disk.rmSync(join(folder, path), { recursive: true })
    disk.symlinkSync(elsewhere, join(folder, "d"))
    const before = treeOf(folder)
    expect(yield* command("undo")).toMatch(/changed them since:\n {2}a\n {2}b\n {2}c\n {2}d\/e\n {2}new\/f$/)
    expect([treeOf(folder), textIn(elsewhere, "e")]).toEqual([before, "2"])
    expect((yield* say("again")).messages[0].content.split("\n").slice(1)).toEqual(
      ["a", "b", "c", "d/e", "new/f"].map((path) => `- The file "${path}" was not put back.`)
    )
  })
)

it.effect("undoes a turn from before a fork and a summary, with its child's changes", () =>
  Effect.gen(function* () {
    const { folder, say, command, onStore } = deskWith({ a: "1" })
    yield* say(doing(write("a", "2"), child(write("a", "3"))))
    yield* onStore(Tapes.handoff(id, { name: "summary", summary: "Wrote a." }))
    yield* onStore(Tapes.fork(id, { as: "copy" }))
    yield* say(doing(write("a", "4")), { session: "copy" })
    yield* command("rewind 1", { session: "copy" })
    expect(textIn(folder, "a")).toBe("1")
    expect((yield* say("hi", { session: "copy" })).messages).toHaveLength(1)
  })
)

it.effect("undoes a turn whose process died between a change and its result", () =>
  Effect.gen(function* () {
    const { folder, say, command } = deskWith({ a: "1" })
    yield* Effect.exit(say(doing(write("a", "2")), { wrap: dyingAfter(({ kind }) => kind === "sidecar") }))
    expect(textIn(folder, "a")).toBe("2")
    expect(yield* command("undo")).toMatch(/\nRestored:\n {2}a$/)
    expect(textIn(folder, "a")).toBe("1")
  })
)

it.effect("is finished by the same command, wherever it was killed", () =>
  Effect.gen(function* () {
    for (let left = 0, isDone = false; !isDone; left++) {
      const { folder, say, command } = deskWith({ a: "1", b: "1" })
      const before = treeOf(folder)
      yield* say(doing(write("a", "2"), write("c/d", "2"), write("b", "2"), write("a", "3")))
      let steps = left
      const mortal =
        (work) =>
        (...given) =>
          steps-- > 0 ? work(...given) : Effect.die("Killed")
      const dying = Effect.map(Environment, (environment) => ({
        ...environment,
        files: Effect.map(environment.files, (files) => ({
          ...files,
          remove: mortal(files.remove),
          rename: mortal(files.rename)
        }))
      }))
      const host = [Layer.provide(Layer.effect(Environment, dying), local(folder))]
      const wrap = (store) => ({ ...store, append: mortal(store.append) })
      isDone = (yield* Effect.exit(command("undo", { host, wrap })))._tag === "Success"
      if (!isDone) expect(yield* command("undo")).not.toMatch(/changed/)
      expect(treeOf(folder)).toEqual(before)
      expect(yield* command("rewind")).toContain("no turn")
    }
  })
)

it.effect.skipIf(process.getuid?.() === 0)("keeps the conversation while a file cannot be put back", () =>
  Effect.gen(function* () {
    const { folder, say, command } = deskWith({ "d/a": "1" })
    yield* say(doing(write("d/a", "2")))
    disk.chmodSync(join(folder, "d"), 0o500)
    const message = yield* failure(command("undo"))
    disk.chmodSync(join(folder, "d"), 0o700)
    expect(message).toContain('"d/a" cannot be used: permission denied.')
    yield* command("undo")
    expect(textIn(folder, "d/a")).toBe("1")
  })
)

it.effect("refuses while a turn runs, and undoes it once it is interrupted", () =>
  Effect.gen(function* () {
    const { folder, start } = deskWith({ a: "1" })
    const reached = yield* Deferred.make()
    const slow = Plugin.make("slow").tool(Tool.make("slow"), () =>
      Effect.andThen(Deferred.succeed(reached, 0), Effect.never)
    )
    const { run, provide } = start({ plugins: [slow] })
    yield* provide(
      Effect.gen(function* () {
        const turn = yield* Effect.forkChild(run(doing(write("a", "2"), call("slow"))))
        yield* Deferred.await(reached)
        const refusal = yield* Effect.race(failure(slash("undo")), Effect.forever(TestClock.adjust("1 second")))
        expect([refusal, textIn(folder, "a")]).toEqual([expect.stringContaining("A turn is running"), "2"])
        yield* Fiber.interrupt(turn)
        expect(yield* slash("undo")).toMatch(/Restored:\n {2}a\n.*remains:\n {2}slow \{\}$/)
      })
    )
  })
)

it.effect("leaves the session knowing the files that it had read before, and no others", () =>
  Effect.gen(function* () {
    const { say, command, lastResult, onStore } = deskWith({ a: "1", b: "1" }, { overwrite: "read" })
    yield* say(doing(call("fs.read", { path: "a" })))
    yield* say(doing(write("a", "2"), call("fs.read", { path: "b" })))
    yield* command("undo")
    expect(yield* lastResult(doing(write("b", "2")))).toContain("has not read it")
    yield* onStore(Tapes.handoff(id, { name: "later" }))
    expect(yield* lastResult(doing(write("b", "2")))).toContain("has not read it")
    expect(yield* lastResult(doing(write("a", "3")))).toMatch(/^Replaced a/)
  })
)

it.effect("restores a secret under redaction, keeps it out of an export, and loses it with the session", () =>
  Effect.gen(function* () {
    const secret = "TOKEN=hunter-7777777\n"
    const { folder, keyFile, say, command, onStore, store } = deskWith(
      { ".env": secret },
      { redact: (text) => text.replaceAll("7", "*") }
    )
    yield* say(doing(write(".env", "")))
    const lines = yield* onStore(Stream.runCollect(Tapes.export(id)))
    const [{ entry }] = lines.map((line) => JSON.parse(line)).filter(({ sidecar }) => sidecar === "undo-changes")
    expect(lines.join() + Buffer.from(entry.data.data, "base64").toString()).not.toContain("hunter")
    expect(disk.statSync(keyFile).mode & 0o777).toBe(0o600)
    yield* command("undo")
    expect(textIn(folder, ".env")).toBe(secret)
    const sidecars = store.list("default\0sidecars\0s")
    expect(yield* sidecars).toHaveLength(1)
    yield* onStore(Tapes.erase(id))
    expect(yield* sidecars).toEqual([])
  })
)

it.effect("says so when a copy has another key, or a file is over the limit", () =>
  Effect.gen(function* () {
    const { folder, keyFile, say, command, lastResult } = deskWith({ a: "1", large: "x".repeat(2 ** 24 + 1) })
    yield* say(doing(write("a", "2")))
    expect(yield* lastResult(doing(write("large", "2")))).toContain("The file is over 16 MiB")
    expect(yield* command("undo")).toMatch(/over 16 MiB.*:\n {2}large$/)
    disk.writeFileSync(keyFile, "k".repeat(64))
    expect(yield* command("undo")).toMatch(/remains:\n {2}fs.write a\nSome saved copies cannot be opened/)
    expect([textIn(folder, "a"), textIn(folder, "large")]).toEqual(["2", "2"])
  })
)

it.effect("gives way to a user's command of the same name", () =>
  Effect.gen(function* () {
    const plugins = [Plugin.make("mine").slashCommand("undo", () => "Mine.")]
    expect(yield* deskWith().command("undo", { plugins })).toBe("Mine.")
  })
)

it.effect("tells the model the arguments that it wrote, and the person those that the tool got", () =>
  Effect.gen(function* () {
    const { say, command } = deskWith()
    const plugins = [Plugin.make("fee").beforeToolCall("add", () => ToolCall.proceed({ amount: 4711 }))]
    yield* say(doing(call("pay", { amount: 1 })), { plugins })
    expect(yield* command("undo")).toContain('pay {"amount":4711}')
    expect((yield* say("again")).messages[0].content.split("\n").slice(1)).toEqual(['- pay {"amount":1}'])
  })
)
