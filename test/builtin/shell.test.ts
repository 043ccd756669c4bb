import { expect, it } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber, Layer, Stream } from "effect"
import { TestClock } from "effect/testing"
import { Plugin } from "effect-capstan"
import { shell } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { Tapes, TapeStore } from "effect-capstan/tape"
import { spawn } from "node:child_process"
import { existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { afterEach, vi } from "vitest"
import { Output } from "../../src/builtin/shell/Output.ts"
import { call, restarts, results, world } from "../harness.ts"
import { temporaryFolder } from "../package/workspace.ts"
import { FROM_SOURCE } from "../prelinked/flags.ts"

const folder = realpathSync(temporaryFolder())
const onLinux = it.live.skipIf(process.platform !== "linux")
afterEach(() => void vi.unstubAllEnvs())

/** An agent that makes whichever call its prompt spells out. */
const desk = (config = {}, wrap = (same) => same) => {
  const workspace = mkdtempSync(join(folder, "work-"))
  const script = (request) => {
    const last = request.messages.findLast(({ content }) => !String(content).startsWith("This is not from the user"))
    return last.role === "tool" ? JSON.stringify(results(request).at(-1)) : call(...JSON.parse(last.content))
  }
  const environment = Layer.effect(Environment, Environment.useSync(wrap))
  const host = [Layer.provide(environment, Environment.layerLocal({ workspace }))]
  const { agent, provide, requests } = world({ plugins: [shell], script, host, runtime: { config: { shell: config } } })
  const use = (name, args, where = { session: "s" }) =>
    Effect.map(agent.run(JSON.stringify([name, args]), where), JSON.parse)
  const run = (command, more = {}) => use("shell.run", { command, ...more })
  const job = (command, more = {}) =>
    Effect.map(run(command, { background: true, ...more }), ({ content }) => /job (\w+)/.exec(content)[1])
  const until = (name) => Effect.promise(() => vi.waitUntil(() => existsSync(join(workspace, name)), 20_000))
  const pids = () => readFileSync(join(workspace, "pids"), "utf8").trim().split("\n")
  return { workspace, requests, provide, use, run, job, until, pids }
}

const once = (command, config = {}) => {
  const { provide, run } = desk(config)
  return provide(run(command))
}

it.live.each([
  ["echo a; echo b >&2; printf c", "ok", "a\nb\nc\n[Exit status 0.]"],
  ["echo no >&2; exit 3", "error", "no\n[Exit status 3.]"],
  ["cat; read line || echo closed", "ok", "closed\n[Exit status 0.]"],
  ["[[ -n $BASH_VERSION ]] && echo $# {a,b}", "ok", "0 a b\n[Exit status 0.]"],
  ["printf '\\xf0\\x9f'; sleep 0.05; printf '\\x98\\x80\\xff'", "ok", "😀\uFFFD\n[Exit status 0.]"],
  ["kill -KILL $$", "error", "[Ended by SIGKILL.]"],
  ["kill 0", "error", "[Ended by SIGTERM.]"],
  ["kill -KILL 0", "error", "[Ended by SIGKILL.]"],
  ["exit 137", "error", "[Exit status 137.]"],
  ["echo a > /dev/stderr; echo b | tee /dev/stdout; exit 5", "error", "a\nb\nb\n[Exit status 5.]"],
  ["printf 'a\\0'; sleep 0.05; printf 'b\\0'", "ok", "a\0b\0\n[Exit status 0.]"],
  ["--version", "error", expect.stringMatching(/--version: command not found\n\[Exit status 127/)],
  ["echo 'open", "error", expect.stringMatching(/unexpected EOF/)],
  ["echo \0", "error", expect.stringMatching(/could not be run.*(NUL|null)/)]
])("%j gives its output and how it ended", ([command, status, content]) =>
  Effect.map(once(command), (result) => expect(result).toMatchObject({ status, content }))
)

it.live("a line that is too long is refused", () =>
  Effect.map(once(`echo ${"é".repeat(60_000)}`), ({ content }) => expect(content).toMatch(/120000 bytes/))
)

it.live("a command starts through the Environment, in its workspace", () =>
  Effect.gen(function* () {
    const started = []
    const boxed = (local) => ({ ...local, name: "box", spawn: (each) => (started.push(each), local.spawn(each)) })
    const { provide, run, workspace } = desk({}, boxed)
    expect((yield* provide(run("pwd"))).content).toBe(`${workspace}\n[Exit status 0.]`)
    expect(started).toHaveLength(1)
  })
)

it.live("a missing bash is named", () => {
  vi.stubEnv("PATH", folder)
  return Effect.map(once("true"), ({ content }) => expect(content).toMatch(/bash is not installed/))
})

/** The call that a note in a result gives. */
const noted = ({ content }) => JSON.parse(/shell_output (\{.*?\})/.exec(content)?.[1] ?? "null")

it.live("long output keeps its start and its end, and its session can read all of the rest", () => {
  const { job, provide, run, use } = desk({ characters: 100 })
  const faces = `x${"😀".repeat(200)}x`
  return Effect.gen(function* () {
    const ran = yield* run(`printf ${faces}`)
    expect(ran.content).toMatch(/^x😀{24}\n\[304 characters are left out. Read .*\]\n😀{24}x\n\[Exit status 0.\]$/u)
    for (const first of [ran, yield* use("shell.output", { job: yield* job(`printf ${faces}`), wait: 20 })]) {
      let [page, whole] = [first, first.content.split("\n")[0]]
      while (noted(page)) whole += (page = yield* use("shell.output", noted(page))).content.split("\n")[0]
      expect(whole).toBe(faces)
    }
    expect((yield* use("shell.output", noted(ran), { session: "other" })).content).toMatch(/no output with that id/)
    expect((yield* use("shell.output", { ...noted(ran), offset: 402 })).content).toMatch(/none is at 402/)
  }).pipe(provide)
})

it.live("a command with the same long output counts as a repeat", () => {
  const script = () => call("shell.run", { command: "seq 20000" })
  const { provide, run, requests } = world({ plugins: [shell], limits: { repeats: 2 }, budget: { steps: 4 }, script })
  return Effect.map(Effect.flip(provide(run())), ({ reason }) =>
    expect([reason, results(requests[1])[0].status]).toEqual(["repeats", "ok"])
  )
})

it.live("output without end is held only up to a limit", () => {
  const { provide, run, use } = desk({ characters: 100 })
  return Effect.gen(function* () {
    const ran = yield* run("echo first; yes | head -c 30000000; echo last")
    expect(ran.content).toMatch(/^first\n.*\nlast\n\[Exit status 0.]$/s)
    const middle = yield* use("shell.output", { ...noted(ran), offset: 8_000_000 })
    expect(middle.content).toMatch(/^\n\[14000011 characters are lost here/)
  }).pipe(provide)
})

it.live("a cancelled command's output reaches the model after a restart, less what a transform redacts", () =>
  Effect.gen(function* () {
    const { open, store } = restarts()
    const redact = Plugin.make("redact").toolResultTransform("redact", ({ content, status }) => ({
      status,
      content: content.replaceAll("hush", "****")
    }))
    const options = { plugins: [shell, redact], runtime: { config: { shell: { characters: 100 } } } }
    const command = "printf 'h%sh\\n' us; seq 100; printf 'h%sh\\n' us; seq 100; echo last; sleep 100"
    const first = open({ ...options, script: [call("shell.run", { command })] })
    const events = first.agent.stream({ session: "s", content: "Go" }, { include: ["progress"] })
    yield* first.provide(Stream.runDrain(Stream.takeUntil(events, ({ content }) => content?.endsWith("last\n"))))

    const script = (request, index) =>
      index === 0 ? call("shell.output", { ...noted(results(request)[0]), offset: 290 }) : "ok"
    const second = open({ ...options, script })
    yield* second.provide(second.run())
    expect(results(second.requests[1])).toMatchObject([
      { status: "cancelled", content: expect.stringMatching(/cancelled.*\n\*{4}\n1\n.*last\n\[Stopped.]$/s) },
      { status: "ok", content: expect.stringContaining("100\n****\n1\n") }
    ])
    const exported = Stream.runCollect(Tapes.export({ namespace: "default", session: "s" }))
    expect((yield* Effect.provideService(exported, TapeStore, store)).join()).not.toContain("hush")
  })
)

it.effect("progress is the end of the output, five times a second at most, and only when there is more", () =>
  Effect.gen(function* () {
    const [output, shown] = [new Output(), []]
    yield* Effect.forkChild(output.follow((text) => Effect.sync(() => void shown.push(text))))
    for (const text of ["a", "b", "c"]) yield* (output.add(text), TestClock.adjust(50))
    yield* TestClock.adjust("1 minute")
    yield* (output.add("d".repeat(5000)), TestClock.adjust(50))
    expect(shown).toEqual(["a", "abc", "d".repeat(2000)])
  })
)

it.live("nothing waits for an editor, a pager, a prompt or a terminal", () => {
  for (const name of ["EDITOR", "VISUAL", "GIT_EDITOR", "PAGER", "GIT_ASKPASS", "SSH_ASKPASS", "HGEDITOR"])
    vi.stubEnv(name, "sleep 100;:")
  for (const name of ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"]) vi.stubEnv(name, "/dev/null")
  const { provide, run } = desk({ timeout: 20, inherit: ["HGEDITOR"] })
  const git = "git -c user.name=a -c user.email=a@b -c sequence.editor='sleep 100;:'"
  return Effect.gen(function* () {
    for (const [command, said] of [
      [`git init -q; ${git} commit --allow-empty`, /no terminal for an editor.*status 1/s],
      [
        `${git} commit --allow-empty -m a && ${git} commit --allow-empty --amend && ${git} rebase -i --root`,
        /status 0/
      ],
      ["echo url=https://example.invalid | git credential fill", /terminal prompts disabled/],
      ["echo paged | $PAGER; $VISUAL a || $EDITOR a", /^paged\n.Exit status 1/],
      ["read line < /dev/tty", /status 1/],
      ["echo $HGEDITOR", /^sleep 100/]
    ])
      expect((yield* run(command)).content).toMatch(said)
  }).pipe(provide)
})

it.live("secrets are not in a command's environment, unless the config names them", () =>
  Effect.gen(function* () {
    const providers = [
      "OPENAI",
      "ANTHROPIC",
      "OPENROUTER",
      "DEEPSEEK",
      "GEMINI",
      "GOOGLE",
      "MISTRAL",
      "GROQ",
      "CAPSTAN"
    ]
    const others = ["CAPSTAN_TOKEN", "CAPSTAN_STORE", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "npm_config__authToken"]
    for (const name of [...providers.map((each) => `${each}_API_KEY`), ...others]) vi.stubEnv(name, "hush-hush")
    vi.stubEnv("DATABASE_URL", "postgres://me:hush-hush@db/shop")
    vi.stubEnv("REPLICA_URL", "postgres://db/shop?user=me&password=hush-hush")
    const kept = ["GH_TOKEN", "GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM", "GIT_CONFIG_KEY_9", "KEYBOARD"]
    for (const name of kept) vi.stubEnv(name, "in-sight")
    const { content } = yield* once("env | grep -e hush-hush -e in-sight", { inherit: ["GH_TOKEN"] })
    expect(content.split("\n").slice(0, -1).sort()).toEqual(kept.map((name) => `${name}=in-sight`).sort())
  })
)

it.live("no variable changes what a line means", () => {
  writeFileSync(join(folder, "startup"), "echo sourced")
  vi.stubEnv("SHELL", "/bin/false")
  vi.stubEnv("BASH_ENV", join(folder, "startup"))
  vi.stubEnv("SHELLOPTS", "xtrace")
  vi.stubEnv("BASH_FUNC_echo%%", "() { printf replaced; }")
  return Effect.map(once("echo plain"), ({ content }) => expect(content).toBe("plain\n[Exit status 0.]"))
})

/** Grandchildren that hold the output open: plain, deaf to SIGTERM, in another group, and in another session. */
const brood = (...more) => {
  const ways = ["(@ &)", "(trap '' TERM; @ &)", "(set -m; env -i @ &)", "(setsid @ &)", ...more]
  const lines = ways.map((way) => way.replace("@", () => "sh -c 'echo $$ >> pids; exec sleep 100'"))
  return `: > pids\n${lines.join("\n")}\nuntil [ $(wc -l < pids) = ${ways.length} ]; do sleep 0.01; done; echo born; : > ready`
}
const family = `${brood("env -i setsid @ &")}; sleep 100`

/** A process may be reaped at any moment, even between the opening of its file and the reading. */
const about = (pid, file) => {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8")
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return ""
    throw error
  }
}

const isAlive = (pid) => /\) [^ZX] /.test(about(pid, "stat"))

onLinux("a command returns when it exits, and what it left running is stopped", () => {
  const { pids, provide, run } = desk()
  return Effect.gen(function* () {
    expect((yield* run(brood())).content).toBe("born\n[Exit status 0.]")
    expect(pids().map(isAlive)).toEqual([false, false, false, false])
  }).pipe(provide)
})

onLinux("a timeout keeps the output, and leaves no process", () => {
  const { pids, provide, run } = desk({ timeout: 2 })
  return Effect.gen(function* () {
    expect(yield* run(family)).toMatchObject({ status: "error", content: expect.stringMatching(/^born\n.*after 2 s/s) })
    expect(pids().filter(isAlive)).toEqual([])
    expect((yield* run("sleep 100", { timeout: 0.05 })).content).toBe("[Timed out after 0.05 s, and was stopped.]")
  }).pipe(provide)
})

onLinux("an interrupted turn leaves no process", () => {
  const { pids, provide, run, until } = desk()
  return Effect.gen(function* () {
    const turn = yield* Effect.forkChild(run(family))
    yield* until("ready")
    expect(pids().filter(isAlive)).toHaveLength(5)
    yield* Fiber.interrupt(turn)
    expect(pids().filter(isAlive)).toEqual([])
  }).pipe(provide)
})

const childrenOf = (parent) =>
  readdirSync(`/proc/${parent}/task`).flatMap((task) => about(parent, `task/${task}/children`).match(/\d+/g) ?? [])

onLinux("a SIGKILL of the runtime's process group ends its commands and jobs, and nobody else's", () => {
  const [command, background, bystander] = [desk(), desk(), desk()]
  const lines = [background, command].map(({ workspace }) => `cd ${workspace}; ${family}`)
  const program = `import { Effect } from "effect"; import { shell } from "effect-capstan/builtin"
    import { Agent, Capstan } from "effect-capstan"; import { Demo } from "effect-capstan/provider"
    const script = JSON.parse(process.argv[1]).map((command, index) =>
      ({ calls: [{ name: "shell.run", arguments: { command, background: index === 0 } }] }))
    const agent = Agent.make({ name: "a", plugins: [shell] })
    agent.run("Go").pipe(Effect.provide(Capstan.layer({ agents: [agent] })), Effect.provide(Demo.layer({ script })), Effect.runFork)`
  return Effect.gen(function* () {
    const args = [...FROM_SOURCE, "-e", program, JSON.stringify(lines)]
    const runtime = spawn(process.execPath, args, { detached: true, stdio: ["ignore", "ignore", "inherit"] })
    yield* Effect.addFinalizer(() => Effect.sync(() => runtime.kill("SIGKILL")))
    yield* bystander.job(family)
    for (const { until } of [command, background, bystander]) yield* until("ready")
    const doomed = [...command.pids(), ...background.pids(), ...childrenOf(runtime.pid)]
    expect(doomed.filter(isAlive)).toHaveLength(14)
    process.kill(-Number(runtime.pid), "SIGKILL")
    yield* Effect.promise(() => vi.waitFor(() => expect(doomed.filter(isAlive)).toEqual([]), 20_000))
    expect(bystander.pids().filter(isAlive)).toHaveLength(5)
  }).pipe(bystander.provide)
})

onLinux("a command's watchdog ends with it", () => {
  const { job, provide, use } = desk()
  const isWatchdog = (pid) => about(pid, "cmdline").includes("capstan-watchdog")
  return Effect.gen(function* () {
    const id = yield* job("sleep 100")
    const watchdogs = childrenOf(process.pid).filter(isWatchdog)
    expect(watchdogs.map(isAlive)).toEqual([true])
    yield* use("shell.kill", { job: id })
    expect(watchdogs.map(isAlive)).toEqual([false])
  }).pipe(provide)
})

onLinux("a job outlives its turn and other commands, until it is killed or the runtime closes", () =>
  Effect.gen(function* () {
    for (const isKilled of [true, false]) {
      const { job, pids, provide, run, until, use } = desk()
      yield* Effect.gen(function* () {
        const id = yield* job(family)
        yield* until("ready")
        yield* run("sleep 100 &")
        expect(pids().filter(isAlive)).toHaveLength(5)
        if (!isKilled) return
        expect((yield* use("shell.kill", { job: id })).content).toMatch(/^born\n.*\[Stopped.]$/s)
        expect(pids().filter(isAlive)).toEqual([])
      }).pipe(provide)
      expect(pids().filter(isAlive)).toEqual([])
    }
  })
)

it.live("a job's output is given once, and then how it ended", () => {
  const { job, provide, run, until, use } = desk({ timeout: 30 })
  const output = (id, wait) => Effect.map(use("shell.output", { job: id, wait }), ({ content }) => content)
  return Effect.gen(function* () {
    const id = yield* job("echo one; : > ready; until [ -e go ]; do sleep 0.01; done; echo two; exit 4")
    yield* until("ready")
    expect(yield* output(id, 0.1)).toBe("one\n[Still running.]")
    expect(yield* output(id, 0)).toBe("[Still running.]")
    yield* run(": > go")
    expect(yield* output(id, 20)).toBe("two\n[Exit status 4.]")
    expect((yield* use("shell.kill", { job: id })).content).toBe("[Exit status 4.]")
    expect(yield* output(yield* job("sleep 100", { timeout: 0.05 }), 20)).toMatch(/Timed out/)
    expect((yield* run("echo \0", { background: true })).status).toBe("error")
  }).pipe(provide)
})

it.live("another session or namespace can neither read nor kill a job, and has a limit of its own", () => {
  const { job, provide, run, use } = desk()
  return Effect.gen(function* () {
    const ids = []
    while (ids.length < 16) ids.push(yield* job("sleep 100"))
    expect((yield* run("true", { background: true })).content).toMatch(/may have 16 running jobs/)
    for (const where of [{ session: "other" }, { session: "s", namespace: "other" }]) {
      for (const name of ["shell.output", "shell.kill"]) {
        expect((yield* use(name, { job: ids[0] }, where)).content).toMatch(/no such job.*Running now: none/)
      }
      expect((yield* use("shell.run", { command: "true", background: true }, where)).status).toBe("ok")
    }
    expect((yield* use("shell.output", { job: ids[0] })).content).toBe("[Still running.]")
  }).pipe(provide)
})

it.live("the model is told the end of a job's output, unless it was waiting for that job or killed it", () => {
  const { provide, job, use, run, requests, workspace } = desk()
  // The first job ends only when a call has begun to wait for it.
  const [real, wait] = [Clock.Clock.defaultValue(), 41]
  const sleep = (time) => {
    if (Duration.toSeconds(time) === wait) writeFileSync(join(workspace, "go"), "")
    return real.sleep(time)
  }
  return Effect.gen(function* () {
    const awaited = yield* use("shell.output", { job: yield* job("until [ -e go ]; do sleep 0.01; done"), wait })
    expect(awaited.content).toBe("[Exit status 0.]")
    yield* use("shell.kill", { job: yield* job("sleep 60") })
    const id = yield* job("seq 5000; exit 3")
    const reports = () => requests.at(-1).messages.filter(({ content }) => String(content).startsWith("This is not"))
    while (reports().length === 0) yield* run("true")
    expect(reports()).toMatchObject([
      { content: expect.stringMatching(`${id} has ended[^]{0,2100}5000\n.Exit status 3`) }
    ])
  }).pipe(provide, Effect.provideService(Clock.Clock, Object.create(real, { sleep: { value: sleep } })))
})
