import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { ChildProcess } from "effect/process"
import { layerBubblewrap } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { chmodSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs"
import { dirname, join } from "node:path"
import { beforeEach, vi } from "vitest"
import { checkout } from "../package/workspace.ts"
import { FROM_SOURCE } from "../prelinked/flags.ts"
import { serve } from "../provider/loopback.ts"
import { askAllIn, askIn, folderWith } from "./fs/files.ts"

const program = process.env.CAPSTAN_TEST_BWRAP

let folder, home, workspace
beforeEach(() => {
  folder = folderWith({
    "home/secret": "hidden",
    "home/work/a": "mine",
    "home/tools/t": "tool",
    "beside/file": "hidden"
  })
  home = join(folder, "home")
  workspace = join(home, "work")
  vi.stubEnv("HOME", home)
  vi.stubEnv("SOME_API_KEY", "secret")
  return () => vi.unstubAllEnvs()
})

const box = (options = {}) => layerBubblewrap({ workspace, program, ...options })
const inBox = (body, options?) => Effect.suspend(() => Effect.provide(Effect.gen(body), box(options())))
const start = (script, options = {}) =>
  Environment.use(({ spawn }) => spawn(ChildProcess.make("sh", ["-c", script], options)))
const outputOf = (child) => Stream.mkString(Stream.decodeText(child.all))
const sh = (script, options?) => Effect.scoped(Effect.flatMap(start(script, options), outputOf))
const failure = (options) => Effect.map(Effect.flip(Effect.scoped(Layer.build(box(options)))), ({ message }) => message)
const script = (text) => {
  const path = join(folderWith({ bwrap: `#!/bin/sh\n${text}` }), "bwrap")
  chmodSync(path, 0o755)
  return path
}

describe.skipIf(process.platform !== "linux")("start-up fails", () => {
  it.live("where bubblewrap is missing", () =>
    Effect.map(failure({ program: "no-such-bwrap" }), (message) => expect(message).toContain("Install bubblewrap"))
  )

  it.live("where it cannot make namespaces, or runs nothing", () =>
    Effect.gen(function* () {
      const refusing = script("echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
      expect(yield* failure({ program: refusing })).toMatch(/needs user namespaces.*No permissions/)
      expect(yield* failure({ program: script("exit 0") })).toContain("It ran nothing")
    })
  )

  it.live("where a command could replace it", () =>
    Effect.gen(function* () {
      const planted = dirname(script("echo ready"))
      vi.stubEnv("PATH", planted)
      expect(yield* failure({ workspace: planted, program: undefined })).toContain("could replace it")
    })
  )

  it.live("where the home directory would be shown, or a path is missing", () =>
    Effect.gen(function* () {
      for (const options of [{ workspace: home }, { workspace: folder }, { readable: ["~"] }, { writable: ["/"] }])
        expect(yield* failure(options)).toContain("holds the home directory")
      expect(yield* failure({ readable: ["gone"] })).toContain("gone does not exist")
    })
  )
})

describe.skipIf(!program)("with the bubblewrap that CAPSTAN_TEST_BWRAP names", () => {
  const test = (name, body, options = () => ({})) => it.live(name, () => inBox(body, options))

  test("a command writes to the workspace, reads the system, and sees nothing else", function* () {
    expect(yield* sh("pwd; cat a; echo made > b")).toBe(`${workspace}\nmine`)
    expect(readFileSync(join(workspace, "b"), "utf8")).toBe("made\n")
    expect(yield* sh(`ls -A ~ ${folder}`)).toBe(`${folder}:\nhome\n\n${home}:\nwork\n`)
    expect(yield* sh("for d in / /usr /etc; do test -r $d && test ! -w $d && echo fixed; done")).toBe(
      "fixed\n".repeat(3)
    )
    expect(yield* sh("grep CapEff /proc/self/status")).toMatch(/\s0+\n$/)
    expect(yield* sh(`echo x > ~/scratch && echo y > /tmp/scratch && cat ~/scratch /tmp/scratch`)).toBe("x\ny\n")
    expect(existsSync(join(home, "scratch"))).toBe(false)
    expect(yield* sh(`test -e /proc/${process.pid} || echo alone`)).toBe("alone\n")
  })

  test(
    "further paths are shown as configured, to commands and to files",
    function* () {
      expect(yield* sh("cat ~/tools/t; echo x > ../../beside/new; touch ~/tools/t")).toMatch(
        /tool.*Read-only|Read-only.*tool/s
      )
      expect(existsSync(join(folder, "beside/new"))).toBe(true)
      const config = { fs: { roots: ["~/tools", "../../beside"] } }
      const calls = ["../tools/t", "../../beside/file"].map((path) => ["fs.write", { path, content: "new" }])
      const answers = yield* askAllIn(Layer.succeed(Environment, yield* Environment), calls, { config })
      expect(answers).toMatchObject([{ content: expect.stringContaining("read-only") }, { status: "ok" }])
    },
    () => ({ readable: ["~/tools"], writable: ["../../beside"] })
  )

  test(
    "a server on this machine's loopback cannot be reached",
    function* () {
      const { baseUrl, requests } = yield* serve((response) => response.end("reached"))
      const code = `fetch("${baseUrl}", { method: "POST", body: "{}" }).then((r) => r.text(), (e) => e.cause.code).then(console.log)`
      const fetching = Effect.flatMap(
        Environment.use(({ spawn }) => spawn(ChildProcess.make(process.execPath, ["-e", code]))),
        outputOf
      )
      expect(yield* fetching).toBe("ECONNREFUSED\n")
      expect(requests).toEqual([])
      expect(yield* Effect.provide(fetching, Environment.layerLocal({ workspace }))).toBe("reached\n")
    },
    () => ({ readable: [dirname(dirname(process.execPath))] })
  )

  test("a command keeps its directory, variables, input, pipes and status, and inherits no secret", function* () {
    const { spawn } = yield* Environment
    expect(yield* sh("echo [$SOME_API_KEY]")).toBe("[]\n")
    const options = { cwd: "/usr", env: { A: "a", LD_BIND_NOW: "1" }, extendEnv: true }
    expect(yield* sh("echo $PWD $A $LD_BIND_NOW [$SOME_API_KEY]", options)).toBe("/usr a 1 []\n")
    const piped = ChildProcess.pipeTo(
      ChildProcess.make("cat a ~/secret 2>/dev/null", { shell: true }),
      ChildProcess.make("cat")
    )
    expect(yield* outputOf(yield* spawn(piped))).toBe("mine")
    expect(yield* sh("cat", { stdin: Stream.make(Buffer.from("typed")) })).toBe("typed")
    expect(yield* (yield* start("exit 7")).exitCode).toBe(7)
  })

  const holders = (mark) =>
    readdirSync("/proc").filter((pid) => {
      try {
        return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(mark)
      } catch {
        return false
      }
    })
  const gone = (mark) => vi.waitFor(() => expect(holders(mark)).toEqual([]), 10_000)
  const daemon = (mark) => `trap '' TERM; setsid sleep ${mark} & echo up; sleep ${mark}`

  test("no process outlives its scope, however early that closes", function* () {
    const mark = `60.${process.pid}1`
    for (let round = 0; round < 15; round++)
      yield* Effect.scoped(Effect.andThen(start(daemon(mark)), Effect.sleep(round)))
    yield* Effect.promise(() => gone(mark))
  })

  it("no process outlives a host that is killed", async () => {
    const mark = `60.${process.pid}2`
    const code = `
      import * as Effect from "effect/Effect"
      import * as ChildProcess from "effect/process/ChildProcess"
      import { layerBubblewrap } from "effect-capstan/builtin"
      import { Environment } from "effect-capstan/stage"
      const command = ChildProcess.make(process.env.SCRIPT, { shell: true, stdout: "inherit" })
      Environment.use(({ spawn }) => Effect.andThen(spawn(command), Effect.sleep("1 minute"))).pipe(
        Effect.scoped, Effect.provide(layerBubblewrap(${JSON.stringify({ workspace, program })})), Effect.runPromise)`
    const host = spawn(process.execPath, [...FROM_SOURCE, "--input-type=module", "-e", code], {
      cwd: checkout,
      env: { ...process.env, SCRIPT: daemon(mark) }
    })
    await once(host.stdout, "data")
    expect(holders(mark)).not.toEqual([])
    host.kill("SIGKILL")
    await gone(mark)
  })

  test("its files hide what its commands cannot see, by any way there", function* () {
    const files = yield* (yield* Environment).files
    const links = { leak: "../secret", out: home, through: "out/tools", dangling: "../new" }
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(workspace, name))
    const uses = (path) => [
      files.readFile(path),
      files.stat(path),
      files.realPath(path),
      files.readDirectory(path),
      files.chmod(path, 0o777),
      files.truncate(path),
      files.writeFileString(path, "x"),
      files.makeDirectory(join(path, "made"), { recursive: true }),
      files.rename("a", join(path, "moved"))
    ]
    const before = readdirSync(folder).concat(readdirSync(home))
    for (const path of [
      "leak",
      "out",
      "through",
      "dangling",
      "../secret",
      join(folder, "beside"),
      `/proc/self/root${home}`
    ])
      for (const use of uses(path)) expect(yield* Effect.isSuccess(use), path).toBe(false)
    expect(yield* files.exists("leak")).toBe(false)
    expect(yield* Effect.isSuccess(files.remove(workspace, { recursive: true }))).toBe(false)
    expect(yield* Effect.isSuccess(files.access("/etc/passwd", { writable: true }))).toBe(false)
    expect(yield* files.exists("/etc/passwd")).toBe(true)
    expect(readdirSync(folder).concat(readdirSync(home))).toEqual(before)
    expect(readFileSync(join(home, "secret"), "utf8")).toBe("hidden")
  })

  test("its files are whole inside the workspace, and hold no descriptor afterwards", function* () {
    const files = yield* (yield* Environment).files
    const open = readdirSync("/proc/self/fd").length
    for (let round = 0; round < 20; round++) {
      yield* files.makeDirectory("d/e", { recursive: true })
      yield* files.symlink(home, "d/e/link")
      yield* files.copyFile("a", "d/copy")
      yield* files.writeFileString("d/copy", "!", { flag: "a" })
      yield* files.rename("d/copy", "d/e/moved")
      expect(yield* files.readFileString("d/e/moved")).toBe("mine!")
      expect(yield* files.exists("d/e/link/secret")).toBe(false)
      yield* files.remove("d", { recursive: true })
    }
    expect([readdirSync(workspace), existsSync(join(home, "secret"))]).toEqual([["a"], true])
    expect(readdirSync("/proc/self/fd").length).toBeLessThan(open + 10)
  })

  test("the file tools work there, and a root that it hides fails start-up", function* () {
    const environment = Layer.succeed(Environment, yield* Environment)
    const said = (...call) => Effect.map(askIn(environment, ...call), ({ content }) => content)
    expect(yield* said("fs.write", { path: "new/file", content: "one\n" })).toContain("Created")
    expect(yield* said("fs.edit", { path: "new/file", oldText: "one", newText: "two" })).toContain("+two")
    expect(yield* sh("cat new/file; ln -s ~/secret leak")).toBe("two\n")
    expect(yield* said("fs.grep", { pattern: "two|hidden" })).toBe("new/file:1:two")
    expect(yield* said("fs.read", { path: "leak" })).toContain("is outside the workspace")
    const { message } = yield* Effect.flip(said("fs.list", {}, { config: { fs: { roots: [home] } } }))
    expect(message).toContain('the sandbox "bubblewrap" hides it')
  })

  test("a link that a command swaps in between a check and its use leads nowhere", function* () {
    const environment = yield* Environment
    const files = yield* environment.files
    const calls = [
      ["fs.read", { path: "d/secret" }],
      ["fs.list", { path: "d" }],
      ["fs.grep", { path: "d", pattern: "." }],
      ["fs.write", { path: "d/secret", content: "overwritten" }]
    ]
    const swap = Effect.provideService(sh("mv d was; ln -s ~ d"), Environment, environment)
    for (const [name, args] of calls) {
      let swaps = 0
      // The swap follows the nth operation, for each n in turn.
      for (let nth = 1; swaps === nth - 1; nth++) {
        yield* files.remove("d", { recursive: true, force: true })
        yield* files.remove("was", { recursive: true, force: true })
        yield* files.makeDirectory("d")
        yield* files.writeFileString("d/secret", "decoy")
        let count = 0
        const counted = Effect.suspend(() => (++count === nth ? (swaps++, swap) : Effect.void))
        const racing = Object.entries(files).map(([key, use]) => [
          key,
          (...given) => Effect.tap(use(...given), counted)
        ])
        const layer = Layer.succeed(Environment, { ...environment, files: Effect.succeed(Object.fromEntries(racing)) })
        expect((yield* askIn(layer, name, args)).content).not.toMatch(/hidden|tools/)
        expect([readdirSync(home), readFileSync(join(home, "secret"), "utf8")]).toEqual([
          ["secret", "tools", "work"],
          "hidden"
        ])
      }
      expect(swaps).toBeGreaterThan(1)
    }
  })
})
