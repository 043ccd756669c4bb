/** Who holds a lease or a lock, in a form that another process can check. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { createHash, randomBytes } from "node:crypto"
import { readFileSync, readlinkSync } from "node:fs"
import { hostname } from "node:os"
import { hasCode } from "../../core/Errors.ts"

/** How long a holder that stops renewing keeps its claim, unless it is known to be dead. */
export const DEFAULT_LEASE_MILLIS = 30_000

/** Processes share the real time, whatever Clock the program has. */
export const inRealTime = Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())

/** Repeats the effect in real time until the scope closes. The pauses do not keep an idle process from ending. */
export const heartbeat = (beat: Effect.Effect<void>, everyMillis: number) => {
  const pause = Effect.callback<void>((resume) => {
    const timer = setTimeout(() => resume(Effect.void), everyMillis).unref()
    return Effect.sync(() => clearTimeout(timer))
  })
  return Effect.forkScoped(Effect.forever(Effect.andThen(pause, beat)))
}

/** Only Linux has `/proc`. Elsewhere a process is known by its host name and pid alone. */
const fromProc = (read: () => string) => Result.getOrElse(Result.try(read), () => "")

const statusOf = (pid: number) => {
  const stat = fromProc(() => readFileSync(`/proc/${pid}/stat`, "latin1"))
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ")
  return { zombie: fields[0] === "Z", started: fields[19] ?? "" }
}

/** A new name for a holder in this process: its pid, its start time, where that pid is valid, and a nonce. */
export const newHolder = Effect.sync(() => {
  const machine = createHash("sha256")
    .update(hostname())
    .update(fromProc(() => readFileSync("/proc/sys/kernel/random/boot_id", "latin1")))
    .update(fromProc(() => readlinkSync("/proc/self/ns/pid")))
    .digest("hex")
  return [process.pid, statusOf(process.pid).started, machine.slice(0, 12), randomBytes(4).toString("hex")].join("-")
})

export const pidOf = (holder: string) => Number.parseInt(holder)

/** What `self` can tell of another holder. One on another machine, or in another container, is unknown. */
export const fateOf = (holder: string, self: string): "alive" | "dead" | "unknown" => {
  const [, started, machine] = holder.split("-")
  if (machine !== self.split("-")[2]) return "unknown"
  const probe = Result.try(() => process.kill(pidOf(holder), 0))
  if (Result.isFailure(probe) && hasCode(probe.failure, "ESRCH")) return "dead"
  const status = statusOf(pidOf(holder))
  const pidReused = started !== "" && status.started !== "" && status.started !== started
  return status.zombie || pidReused ? "dead" : "alive"
}
