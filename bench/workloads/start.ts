import { strictEqual } from "node:assert"
import { spawnSync } from "node:child_process"
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { extname, join } from "node:path"
import type { Benchmark, Rig } from "../Benchmark.ts"
import { API_KEY, checksumWith, COMMAND_MODEL, counted, countTo, prose } from "../mock/script.ts"
import { everyoneAnd, partsOf } from "../subjects.ts"

const STARTS = 3

const WITH_PLUGIN = "capstan-plugin"

/** It imports what `capstan plugins new` writes, barrels included, and notes each turn that it sees. */
const PLUGIN = `import { Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin } from "effect-capstan"
import { appendFileSync } from "node:fs"

const Count = Tool.make("words.count", { parameters: Schema.Struct({ text: Schema.String }), success: Schema.Int })

export default Plugin.make("words")
  .tool(Count, ({ text }) => text.split(" ").length)
  .saveState("note", () => appendFileSync("../turns", "."))
`

const script = (name: string) => join(import.meta.dirname, "..", name + extname(import.meta.filename))

/** Runs Node behind the fence, in an empty workspace, and gives what it printed. */
const node = ({ folder }: Rig, args: ReadonlyArray<string>) => {
  const env = { ...process.env, HOME: folder, CAPSTAN_HOME: join(folder, "home"), CAPSTAN_API_KEY: API_KEY }
  const options = { cwd: join(folder, "workspace"), env, encoding: "utf8", timeout: 120_000 } as const
  const { error, status, stderr, stdout } = spawnSync(process.execPath, ["--import", script("fence"), ...args], options)
  if (status !== 0) throw new Error(`The process failed: ${error?.message ?? stderr}`)
  return stdout.trimEnd()
}

const everyone = everyoneAnd("capstan-sqlite")

export const start: Benchmark = {
  title: "elapsed time from a process's start to its exit, for one turn",
  unit: "ms",
  better: "lower",
  isTotal: true,
  needsCommand: true,
  ...everyone,
  subjects: [...everyone.subjects, WITH_PLUGIN],
  ratios: { start: { subject: "capstan-sqlite", target: 0.9 }, startPlugin: { subject: WITH_PLUGIN, target: 1.2 } },
  measure: async (subject, rig) => {
    const { name, scale } = partsOf(subject)
    const { baseUrl, command = "", folder } = rig
    const padding = Array.from({ length: scale }, (_, seed) => prose(seed)).join("")
    const prompt = countTo(0, padding)
    const answer = counted(1, checksumWith(0, prompt), padding)
    const store = ["--store", `sqlite:${join(folder, "tapes.db")}`]
    const isCapstan = name.startsWith("capstan")
    const plugin = name === WITH_PLUGIN ? ["--plugin", "words"] : []
    const args = isCapstan
      ? [command, "run", "--model", `openai:${COMMAND_MODEL}`, "--base-url", baseUrl, ...store, ...plugin, prompt]
      : [script("oneTurn"), name, baseUrl, folder, prompt]
    const turn = () => strictEqual(node(rig, args), answer)

    mkdirSync(join(folder, "workspace"))
    if (name === WITH_PLUGIN) {
      mkdirSync(join(folder, "home", "plugins"), { recursive: true, mode: 0o700 })
      writeFileSync(join(folder, "home", "plugins", "words.js"), PLUGIN)
    }
    turn() // Makes the store, and fills the system's caches.
    const began = performance.now()
    for (let done = 0; done < STARTS; done++) turn()
    const millis = (performance.now() - began) / STARTS
    if (isCapstan) {
      const hits = node(rig, [command, "tape", "search", answer.split(" ")[1]!, "--json", ...store])
      strictEqual(hits.split("\n").length, 1 + STARTS, "Some answers were not stored.")
    }
    if (name === WITH_PLUGIN)
      strictEqual(readFileSync(join(folder, "turns")).length, 1 + STARTS, "The plugin missed some turns.")
    return millis
  }
}
