/** `/jobs`: the person sees the session's background commands, and stops one. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import { clip } from "../../core/index.ts"
import type { SlashCommand } from "../../plugin/index.ts"
import { counted } from "../wording.ts"
import { isRunning, type Job, Jobs } from "./Jobs.ts"
import { ShellError } from "./ShellError.ts"

const MOST_ENDED = 10

/** The id in `/jobs stop ID`, given what follows `/jobs`. */
export const idToStop = (argument: string) => /^(?:stop|kill)\s+(\S+)$/i.exec(argument)?.[1]

const lineOf = ([id, { command, fiber }]: readonly [string, Job]) => {
  const exit = fiber.pollUnsafe()
  const state = exit === undefined ? "Running." : Option.getOrElse(Exit.getSuccess(exit), () => "Stopped.")
  return `${id}  ${clip(command.replace(/\s+/g, " "), 100)}  [${state}]`
}

export const jobsCommand = Jobs.useSync((jobs): SlashCommand => ({
  description: "List the work in the background. /jobs stop ID stops one",
  status: (session) =>
    Effect.sync(() => {
      const { length } = jobs.of(session).filter(([, job]) => isRunning(job))
      return length === 0 ? undefined : counted(length, "job")
    }),
  run: Effect.fnUntraced(function* ({ argument, ...session }) {
    const all = jobs.of(session)
    if (argument === "") {
      const running = all.filter(([, job]) => isRunning(job))
      const shown = [...running, ...all.filter((each) => !running.includes(each)).slice(-MOST_ENDED)]
      return shown.map(lineOf).join("\n") || "No command runs in the background."
    }
    const id = idToStop(argument)
    const found = all.find(([each]) => each === id)
    if (found === undefined) {
      const message = id === undefined ? "Write /jobs, or /jobs stop ID." : `There is no job ${id}. /jobs lists them.`
      return yield* new ShellError({ message })
    }
    yield* Fiber.interrupt(found[1].fiber)
    return lineOf(found)
  })
}))
