import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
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
    /** What to write before anything else is written, and when the work is over, however it ended. */
    close: () => (isMidLine ? ((isMidLine = false), "\n") : "")
  }
}

/** Shows the progress that `work` reports, on standard error. A log gets a line of its own, below the bar. */
export const withProgress = <A, E, R>(
  progress: ReturnType<typeof makeProgress>,
  work: (onProgress: (now: Progress) => Effect.Effect<void>) => Effect.Effect<A, E, R>
) =>
  Effect.ensuring(
    Effect.updateService(
      work((now) => aside(progress.take(now))),
      Logger.CurrentLoggers,
      (loggers) => new Set([Logger.make(() => void process.stderr.write(progress.close())), ...loggers])
    ),
    Effect.suspend(() => aside(progress.close()))
  )
