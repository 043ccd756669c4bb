import { strictEqual } from "node:assert"
import { spawnSync } from "node:child_process"
import { mkdirSync } from "node:fs"
import { extname, join } from "node:path"
import type { Benchmark, Rig } from "../Benchmark.ts"
import { API_KEY, checksumWith, COMMAND_MODEL, counted, countTo, prose } from "../mock/script.ts"
import { everyoneAnd, partsOf } from "../subjects.ts"

const STARTS = 3

const script = (name: string) => join(import.meta.dirname, "..", name + extname(import.meta.filename))

/** Runs Node behind the fence, in an empty workspace, and gives what it printed. */
const node = ({ folder }: Rig, args: ReadonlyArray<string>) => {
  const env = { ...process.env, HOME: folder, CAPSTAN_HOME: join(folder, "home"), CAPSTAN_API_KEY: API_KEY }
  const options = { cwd: join(folder, "workspace"), env, encoding: "utf8", timeout: 120_000 } as const
  const { error, status, stderr, stdout } = spawnSync(process.execPath, ["--import", script("fence"), ...args], options)
  if (status !== 0) throw new Error(`The process failed: ${error?.message ?? stderr}`)
  return stdout.trimEnd()
}

export const start: Benchmark = {
  title: "elapsed time from a process's start to its exit, for one turn",
  unit: "ms",
  better: "lower",
  isTotal: true,
  needsCommand: true,
  ...everyoneAnd("capstan-sqlite"),
  ratios: { start: { subject: "capstan-sqlite", target: 0.8 } },
  measure: async (subject, rig) => {
    const { name, scale } = partsOf(subject)
    const { baseUrl, command = "", folder } = rig
    const padding = Array.from({ length: scale }, (_, seed) => prose(seed)).join("")
    const prompt = countTo(0, padding)
    const answer = counted(1, checksumWith(0, prompt), padding)
    const store = ["--store", `sqlite:${join(folder, "tapes.db")}`]
    const isCapstan = name === "capstan-sqlite"
    const args = isCapstan
      ? [command, "run", "--model", `openai:${COMMAND_MODEL}`, "--base-url", baseUrl, ...store, prompt]
      : [script("oneTurn"), name, baseUrl, folder, prompt]
    const turn = () => strictEqual(node(rig, args), answer)

    mkdirSync(join(folder, "workspace"))
    turn() // Makes the store, and fills the system's caches.
    const began = performance.now()
    for (let done = 0; done < STARTS; done++) turn()
    const millis = (performance.now() - began) / STARTS
    if (isCapstan) {
      const hits = node(rig, [command, "tape", "search", answer.split(" ")[1]!, "--json", ...store])
      strictEqual(hits.split("\n").length, 1 + STARTS, "Some answers were not stored.")
    }
    return millis
  }
}
