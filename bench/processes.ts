/** The processes of a run: the installer, the mock model, and one worker for each sample. */
import { fork, type ForkOptions, spawnSync } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

const WORKER_TIMEOUT_MILLIS = 300_000

/** Installs the peers into this folder, as its lockfile has them, unless they are there. */
export const installPeers = () => {
  const here = ["--prefix", import.meta.dirname]
  if (spawnSync("npm", ["ls", "--all", ...here], { stdio: "ignore" }).status === 0) return
  console.error("Installing the peers into bench/node_modules.")
  const install = ["ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund", ...here]
  const { error, status } = spawnSync("npm", install, { stdio: ["ignore", 2, 2] })
  if (status !== 0) throw new Error(`The peers could not be installed: ${error?.message ?? "npm ci failed"}.`)
}

/** A child inherits no environment, so no key, proxy or exporter. It leaves standard output to the report. */
const start = (file: string, args: ReadonlyArray<string>, options: ForkOptions) =>
  fork(join(import.meta.dirname, file), args, {
    env: { NODE_ENV: "production" },
    stdio: ["ignore", 2, 2, "ipc"],
    ...options
  })

export const startMock = () =>
  new Promise<{ readonly baseUrl: string; readonly stop: () => void }>((resolve, reject) => {
    const child = start("mock/server.ts", [], {})
    child.on("message", (baseUrl: string) => resolve({ baseUrl, stop: () => child.kill() }))
    child.on("error", reject).on("exit", () => reject(new Error("The mock model did not start.")))
  })

/** What every worker of a run shares. */
export interface Run {
  readonly baseUrl: string
  /** Where to write CPU profiles, if anywhere. */
  readonly profile: string | undefined
  readonly signal: AbortSignal
}

/** One figure, from a fresh process. */
export const sample = async (name: string, subject: string, { baseUrl, profile, signal }: Run) => {
  const folder = mkdtempSync(join(tmpdir(), "capstan-bench-"))
  const profiling = ["--cpu-prof", `--cpu-prof-dir=${profile}`, `--cpu-prof-name=${name}.${subject}.cpuprofile`]
  try {
    const child = start("worker.ts", [name, subject, baseUrl, folder], {
      execArgv: [...process.execArgv, ...(profile === undefined ? [] : profiling)],
      timeout: WORKER_TIMEOUT_MILLIS,
      signal
    })
    let figure: unknown
    child.on("message", (message) => (figure = message))
    const [status, killedBy] = await once(child, "close")
    if (status === 0 && typeof figure === "number" && figure > 0) return figure
    throw new Error(`${subject} failed ${name}: it ended with ${killedBy ?? `status ${status}`} and no valid figure.`)
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  }
}
