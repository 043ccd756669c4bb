/** The processes of a run: the mock model, and one worker for each sample. */
import { fork, type ForkOptions } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { join } from "node:path"

const WORKER_TIMEOUT_MILLIS = 900_000

const NO_TELEMETRY = {
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  LANGSMITH_TRACING: "false",
  LANGCHAIN_TRACING_V2: "false",
  MASTRA_TELEMETRY_DISABLED: "1",
  MASTRA_OFFLINE: "1",
  MASTRA_AUTO_REFRESH_PROVIDERS: "false"
}

/** Mastra's lease on a session lasts 15 seconds, and 500 sessions on a busy machine can hold up its renewal. */
const PATIENCE = { MASTRA_AGENT_THREAD_LEASE_TTL_MS: String(WORKER_TIMEOUT_MILLIS) }

/** A child inherits no environment, so no key, proxy or exporter. It leaves standard output to the report. */
const start = (file: string, args: ReadonlyArray<string>, { env, ...options }: ForkOptions) =>
  fork(file, args, { env: { NODE_ENV: "production", ...env }, stdio: ["ignore", 2, 2, "ipc"], ...options })

export const startMock = () =>
  new Promise<{ readonly baseUrl: string; readonly stop: () => void }>((resolve, reject) => {
    const child = start(join(import.meta.dirname, "mock/server.ts"), [], {})
    child.on("message", (baseUrl: string) => resolve({ baseUrl, stop: () => child.kill() }))
    child.on("error", reject).on("exit", () => reject(new Error("The mock model did not start.")))
  })

/** What every worker of a benchmark shares. */
export interface Run {
  readonly baseUrl: string
  /** The run's temporary folder, which is also each worker's home. */
  readonly scratch: string
  /** This folder's compiled copy. Without one, workers run from source. */
  readonly compiled: string | undefined
  readonly command: string | undefined
  /** Where to write CPU profiles, if anywhere. */
  readonly profile: string | undefined
  readonly signal: AbortSignal
}

/** One subject's figures, from a fresh process. */
export const sample = async (name: string, subject: string, run: Run) => {
  const { baseUrl, command, compiled, profile, scratch, signal } = run
  const folder = mkdtempSync(join(scratch, "sample-"))
  const worker = compiled === undefined ? join(import.meta.dirname, "worker.ts") : join(compiled, "worker.js")
  const profiling = ["--cpu-prof", `--cpu-prof-dir=${profile}`, `--cpu-prof-name=${name}.${subject}.cpuprofile`]
  try {
    const child = start(worker, [name, subject, JSON.stringify({ baseUrl, folder, command })], {
      env: { ...NO_TELEMETRY, ...PATIENCE, OPENAI_BASE_URL: baseUrl, HOME: scratch, TMPDIR: scratch },
      execArgv: [...process.execArgv, ...(profile === undefined ? [] : profiling)],
      timeout: WORKER_TIMEOUT_MILLIS,
      signal
    })
    let figures: ReadonlyArray<number> = []
    child.on("message", (message: ReadonlyArray<number>) => (figures = message))
    const [status, killedBy] = await once(child, "close")
    if (status === 0 && figures.length > 0 && figures.every((figure) => figure > 0)) return figures
    throw new Error(`${subject} failed ${name}: it ended with ${killedBy ?? `status ${status}`} and no valid figure.`)
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  }
}
