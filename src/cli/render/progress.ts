import * as Effect from "effect/Effect"
import { aside } from "../terminal.ts"

const [STEPS, WIDTH] = [4, 20]

interface Progress {
  readonly done: number
  readonly total: number
}

/** How far some work is: with `isLive`, one line with a bar that is written over, and else a line for each quarter. */
export const makeProgress = (verb: string, isLive: boolean, things = "records") => {
  let [step, isMidLine] = [0, false]
  return {
    take: ({ done, total }: Progress) => {
      const line = `${verb} ${done} of ${total} ${things}`
      if (isLive) {
        isMidLine = true
        const bar = "#".repeat(Math.min(WIDTH, Math.floor((WIDTH * done) / total))).padEnd(WIDTH, "-")
        return `\r${line} [${bar}]\x1b[K`
      }
      const before = step
      step = Math.floor((STEPS * done) / total)
      return step > before ? `${line}\n` : ""
    },
    /** What to write when the work is over, however it ended. */
    close: () => (isMidLine ? "\n" : "")
  }
}

/** Shows the progress that `work` reports, on standard error. */
export const withProgress = <A, E, R>(
  progress: ReturnType<typeof makeProgress>,
  work: (onProgress: (now: Progress) => Effect.Effect<void>) => Effect.Effect<A, E, R>
) =>
  Effect.ensuring(
    work((now) => aside(progress.take(now))),
    Effect.suspend(() => aside(progress.close()))
  )
