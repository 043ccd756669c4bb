// Times the built `capstan preflight` on a SQLite store of three-turn sessions: node scripts/run.js bench:preflight [SESSIONS]
import { Effect } from "effect"
import { SqliteTapeStore, TapeStore } from "effect-capstan/tape"
import { spawnSync } from "node:child_process"
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"

const most = Number(process.argv[2] ?? 10_000)
const bin = resolve(JSON.parse(readFileSync("package.json", "utf8")).bin.capstan)
const home = realpathSync(mkdtempSync(join(tmpdir(), "capstan-preflight-")))
const workspace = join(home, "work")
mkdirSync(workspace)

const files = {
  "work/notes.txt": "A note.\n".repeat(50),
  // Each turn reads the file, and then answers.
  "model.mjs": `import { Plugin } from "effect-capstan"
    import { Demo } from "effect-capstan/provider"
    const script = ({ messages }) => messages.findLast((each) => !each.transient).role === "tool"
      ? "It is a note." : { calls: [{ name: "fs.read", arguments: { path: "notes.txt" } }] }
    export default Plugin.make("reader").provider("reader", () => Demo.layer({ script }))`,
  "change.mjs": `import { Plugin, Verdict } from "effect-capstan"
    export default Plugin.make("change").promptFragment("tone", "Be brief.").guard("no", () => Verdict.deny("No."))`,
  "usage.mjs": `process.on("exit", () => console.error("usage", JSON.stringify(process.resourceUsage())))`
}
for (const [name, text] of Object.entries(files)) writeFileSync(join(home, name), text)

const capstan = (...args: Array<string>) =>
  spawnSync(
    process.execPath,
    ["--import", "../usage.mjs", bin, ...args, "--plugin", "../model.mjs", "--model", "reader:m"],
    {
      cwd: workspace,
      env: { HOME: home, CAPSTAN_HOME: join(home, "home") },
      encoding: "utf8",
      maxBuffer: 2 ** 28
    }
  )

/** Copies the first session until the store has `to` of them. */
const fill = (from: number, to: number) =>
  Effect.gen(function* () {
    const store = yield* TapeStore
    const [first, ...rest] = yield* store.read({ namespace: workspace, session: "s0" })
    const copy = (index: number) =>
      Effect.flatMap(store.acquire({ namespace: workspace, session: `s${index}` }), (lease) =>
        store.append(lease, [first!, ...rest])
      )
    const indexes = Array.from({ length: to - from }, (_, index) => from + index)
    yield* Effect.forEach(indexes, (index) => Effect.scoped(copy(index)), { concurrency: 100, discard: true })
  }).pipe(Effect.provide(SqliteTapeStore.layer({ filename: join(home, "home", "tapes.db") })), Effect.runPromise)

try {
  for (const message of ["What is in it?", "And now?", "Once more."]) {
    const { status, stderr } = capstan("run", "--session", "s0", message)
    if (status !== 0) throw new Error(`Run "npm run build" first. ${stderr}`)
  }
  let stored = 1
  for (const size of [Math.ceil(most / 5), most]) {
    await fill(stored, (stored = size))
    for (const change of [[], ["--plugin", "../change.mjs"]]) {
      const began = performance.now()
      const { stdout, stderr } = capstan("preflight", "--json", ...change)
      const seconds = ((performance.now() - began) / 1000).toFixed(1)
      if (stdout === "") throw new Error(stderr)
      const { sessions, findings } = JSON.parse(stdout)
      const found = findings.map(({ kind, count }: { kind: string; count: number }) => `${count} ${kind}`).join(", ")
      const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(/^usage (.*)/m.exec(stderr)![1]!)
      const [peak, cpu] = [Math.round(maxRSS / 1024), ((userCPUTime + systemCPUTime) / 1e6).toFixed(1)]
      console.log(
        `${sessions} sessions: ${seconds} s, ${cpu} s of CPU, at most ${peak} MB, found ${found || "nothing"}`
      )
    }
  }
} finally {
  rmSync(home, { recursive: true })
}
