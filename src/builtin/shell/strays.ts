/** Finds what a command started outside its process group, as `setsid` and daemons do. It needs Linux's `/proc`. */
import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import { readdirSync, readFileSync } from "node:fs"
import { uptime } from "node:os"

const TICKS_A_SECOND = 100
const MOST_SWEEPS = 50

/** A process may end at any moment, or be another user's. */
const attempt = <A>(run: () => A) => {
  try {
    return run()
  } catch {
    return undefined
  }
}

const read = (pid: number, file: string) => attempt(() => readFileSync(`/proc/${pid}/${file}`, "latin1")) ?? ""

const livingSince = (ticks: number) =>
  (attempt(() => readdirSync("/proc")) ?? [])
    .map(Number)
    .filter(Number.isInteger)
    .flatMap((pid) => {
      const stat = read(pid, "stat")
      // The fields of proc_pid_stat(5), from the third on.
      const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ")
      const [state, parent, , session] = fields
      const started = Number(fields[19])
      if (state === "Z" || !(started >= ticks)) return []
      return { pid, parent: Number(parent), session: Number(session), identity: `${pid}@${started}` }
    })

/** Call it before the command starts, and give the command its `variables`. */
export const track = () => {
  const mark = randomUUID()
  const since = Math.floor(uptime() * TICKS_A_SECOND) - 2
  const known = new Set<string>()

  /** Those in the leader's session, those that inherited the mark, those seen before, and their descendants. */
  const find = (leader: number) => {
    const living = livingSince(since)
    const found = new Set(
      living.filter(
        ({ identity, pid, session }) => session === leader || known.has(identity) || read(pid, "environ").includes(mark)
      )
    )
    for (const { identity, pid } of found) {
      known.add(identity)
      for (const child of living) if (child.parent === pid) found.add(child)
    }
    return [...found]
  }

  /** Runs `stop`, and kills whatever outlives it. It looks first, while children can still be told by their parents. */
  const sweepAfter = (leader: number, stop: Effect.Effect<void>) =>
    Effect.suspend(() => {
      if (find(leader).length === 0) return stop
      const sweep = Effect.sync(() => find(leader).filter(({ pid }) => attempt(() => process.kill(pid, "SIGKILL"))))
      return Effect.andThen(stop, Effect.repeat(sweep, { while: ({ length }) => length > 0, times: MOST_SWEEPS }))
    })

  return { variables: { CAPSTAN_COMMAND: mark }, sweepAfter }
}
