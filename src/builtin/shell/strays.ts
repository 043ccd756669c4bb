/** Ends all that a command started, also outside its process group, as `setsid` and daemons do. It needs Linux's `/proc`. */
import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import { readdirSync, readFileSync } from "node:fs"
import { uptime } from "node:os"
import { setTimeout } from "node:timers/promises"

const TICKS_A_SECOND = 100
const POLLS = 50
const POLL_MILLIS = 20

/** A process may end at any moment, or be another user's. */
const attempt = <A>(run: () => A) => {
  try {
    return run()
  } catch {
    return undefined
  }
}

const read = (pid: number | "self", file: string) => attempt(() => readFileSync(`/proc/${pid}/${file}`, "latin1")) ?? ""

/** Whether this machine has a `/proc` that numbers processes as this process does. */
export const canTrack = read("self", "stat").startsWith(`${process.pid} (`)

const allLiving = () =>
  (attempt(() => readdirSync("/proc")) ?? [])
    .map(Number)
    .filter(Number.isInteger)
    .flatMap((pid) => {
      const stat = read(pid, "stat")
      // The fields of proc_pid_stat(5), from the third on.
      const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ")
      const [state, parent, , session] = fields
      const started = Number(fields[19])
      if (stat === "" || state === "Z") return []
      return { pid, parent: Number(parent), session: Number(session), started, identity: `${pid}@${started}` }
    })

/** Call it before the command starts, and give the command its `variables`. */
export const track = () => {
  const mark = randomUUID()
  const since = Math.floor(uptime() * TICKS_A_SECOND) - 2
  const known = new Set<string>()

  /** Those in the leader's session, those that inherited the mark, those seen before, and their descendants. */
  const find = (leader: number) => {
    const living = allLiving().filter(({ session, started }) => session === leader || started >= since)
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

  /** Asks them all to end, and kills those that have not within a second. It goes by real time, as they do. */
  const end = (leader: number) =>
    Effect.promise(async () => {
      const signal = (name: NodeJS.Signals | 0) =>
        find(leader).filter(({ pid }) => attempt(() => process.kill(pid, name))).length > 0
      if (!signal("SIGTERM")) return
      for (let poll = 0; poll < POLLS && signal(0); poll++) await setTimeout(POLL_MILLIS)
      for (let poll = 0; poll < POLLS && signal("SIGKILL"); poll++) await setTimeout(POLL_MILLIS)
    })

  return { mark, variables: { CAPSTAN_COMMAND: mark }, end }
}
