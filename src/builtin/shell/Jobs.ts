/** Commands in the background. Each belongs to the session that started it, and ends with the runtime at the latest. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { randomBytes } from "node:crypto"
import { Turn } from "../../stage/index.ts"
import type { Output } from "./Output.ts"
import { ShellError } from "./ShellError.ts"

export const MOST_RUNNING = 16

/** How many ended jobs are remembered, and how many characters of their unread output. */
const [MOST_ENDED, MOST_UNREAD] = [1000, 100_000_000]

export interface Job {
  readonly owner: string
  readonly command: string
  readonly output: Output
  /** Ends with words for how the command did, once nothing of it runs. */
  readonly fiber: Fiber.Fiber<string, ShellError>
  /** The calls that are waiting for it to end. They tell the model, so no report has to. */
  readers: number
}

interface Session {
  readonly namespace: string
  readonly session: string
}

const ownerOf = ({ namespace, session }: Session) => JSON.stringify([namespace, session])

const currentOwner = Turn.useSync(ownerOf)

export const isRunning = ({ fiber }: Job) => fiber.pollUnsafe() === undefined

const make = Effect.gen(function* () {
  // In parallel, so that shutdown waits for stubborn jobs once.
  const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
  const jobs = new Map<string, Job>()

  const runningFor = (owner: string) =>
    [...jobs].flatMap(([id, job]) => (job.owner === owner && isRunning(job) ? id : []))

  const forgetOld = () => {
    let [count, unread] = [0, 0]
    for (const [id, { output }] of [...jobs].filter(([, job]) => !isRunning(job)).reverse())
      if (++count > MOST_ENDED || (unread += output.size) > MOST_UNREAD) jobs.delete(id)
  }

  /** Gives the job's id once `start` has succeeded. The Effect that `start` gives is the rest of the job. */
  const add = Effect.fnUntraced(function* <R>(
    command: string,
    output: Output,
    start: Effect.Effect<Effect.Effect<string, ShellError>, ShellError, R>,
    onEnd: (id: string, ending: string) => Effect.Effect<void, { readonly message: string }>
  ) {
    const owner = yield* currentOwner
    const running = runningFor(owner)
    if (running.length >= MOST_RUNNING) {
      const message = `A session may have ${MOST_RUNNING} running jobs. Kill one of these first: ${running.join(", ")}.`
      return yield* new ShellError({ message })
    }
    forgetOld()
    // Random, so that an id from before a restart never names a new job.
    const id = randomBytes(5).toString("hex")
    const started = Deferred.makeUnsafe<unknown, ShellError>()
    const report = (ending: string) =>
      (jobs.get(id)?.readers ?? 0) > 0
        ? Effect.void
        : Effect.catch(onEnd(id, ending), ({ message }) =>
            Effect.logWarning(`The end of job ${id} cannot be reported: ${message}`)
          )
    const fiber: Job["fiber"] = yield* start.pipe(
      Effect.onExit((exit) => Deferred.done(started, exit)),
      Effect.flatten,
      Effect.scoped,
      Effect.tap(report),
      Effect.forkIn(scope, { startImmediately: true })
    )
    const job = { owner, command, output, fiber, readers: 0 }
    jobs.set(id, job)
    // It moves to the end, so that the jobs which are forgotten first are those that ended first.
    fiber.addObserver(() => jobs.delete(id) && jobs.set(id, job))
    return yield* Effect.as(Deferred.await(started), id)
  })

  const get = Effect.fnUntraced(function* (id: string) {
    const owner = yield* currentOwner
    const job = jobs.get(id)
    if (job?.owner === owner) return job
    const running = runningFor(owner).join(", ") || "none"
    const message = `This session has no such job. Jobs end when the runtime does. Running now: ${running}.`
    return yield* new ShellError({ message })
  })

  const of = (session: Session) => [...jobs].filter(([, { owner }]) => owner === ownerOf(session))

  return { add, get, of }
})

export class Jobs extends Context.Service<Jobs, Effect.Success<typeof make>>()("effect-capstan/shell/Jobs") {
  static readonly layer = Layer.effect(Jobs, make)
}
