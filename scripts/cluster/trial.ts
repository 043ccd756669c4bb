/** Three runners under load, and four faults: one is killed, one is frozen past its lease, one joins, Postgres crashes. */
import { Effect, Fiber, Layer, Logger, Schedule } from "effect"
import { Agent } from "effect-capstan"
import { Cluster } from "effect-capstan/cluster"
import { Providers } from "effect-capstan/provider"
import { startPostgres } from "../postgres.ts"
import { audit } from "./audit.ts"
import { costOf, COUNTING } from "./cost.ts"
import { startModel } from "./model.ts"
import { makeNodes, TOKEN } from "./nodes.ts"

export interface Options {
  readonly sessions: number
  /** How many turns each session takes for the measure of their cost. With none, that is left out. */
  readonly quietTurns: number
  /** The milliseconds between a session's messages while a lost runner's lease runs out. The default is `PAUSE`. */
  readonly failoverPause?: number
  /** Node's flags for the runners and the gateway. They are this process's own by default. */
  readonly nodeFlags?: ReadonlyArray<string>
  readonly log: (line: string) => void
}

/** It stands for the runners' agent, which has this name. */
const agent = Agent.make({ name: "capstan" })

/** One session in so many uses `agent.run`, from this process. The others use the gateway. */
const DIRECT = 4

/** The milliseconds between an answer and that session's next message. */
const PAUSE = 200

const again = Effect.retry(Schedule.spaced("200 millis"))

export const trial = Effect.fnUntraced(function* ({
  sessions,
  quietTurns,
  failoverPause = PAUSE,
  nodeFlags = process.execArgv,
  log
}: Options) {
  const database = yield* startPostgres(COUNTING)
  const model = yield* Effect.acquireRelease(Effect.promise(startModel), ({ close }) => Effect.sync(close))
  const nodes = yield* makeNodes(database.url, nodeFlags, log)
  const runner = (name: string) => nodes.runner(name, model.urlFor(name))
  const [killed, frozen, , gateway] = yield* Effect.all([runner("a"), runner("b"), runner("c"), nodes.gateway], {
    concurrency: "unbounded"
  })
  const services = yield* Layer.build(
    Cluster.layer({ agents: [agent] }).pipe(
      Layer.provideMerge(Cluster.layerPostgres({ url: database.url, runner: false })),
      Layer.provide(Providers.layer("demo:echo")),
      Layer.provideMerge(Logger.layer([Logger.map(Logger.formatSimple, log)]))
    )
  )

  const post = (session: string, content: string) =>
    Effect.tryPromise(async (signal) => {
      const headers = {
        authorization: `Bearer ${TOKEN}`,
        "content-type": "application/json",
        "idempotency-key": content
      }
      const body = JSON.stringify({ session, content, wait: 120 })
      const response = await fetch(`${gateway.address}/messages`, { method: "POST", headers, body, signal })
      const text = await response.text()
      if (response.status !== 200) throw new Error(text)
    }).pipe(
      Effect.tapError(({ cause }) => Effect.sync(() => log(`client: ${String(cause)}`))),
      again
    )

  const names = Array.from({ length: sessions }, (_, index) => `s${index}`)
  const accepted = new Map(names.map((name) => [name, new Array<string>()]))
  /** When each session's last answered message was sent, and the longest that any has waited. */
  const sentAt = new Map<string, number>()
  let longest = 0

  const say = Effect.fnUntraced(function* (session: string, isDirect: boolean) {
    const texts = accepted.get(session)!
    const [text, started] = [`${session}-${texts.length}`, performance.now()]
    texts.push(text)
    yield* isDirect
      ? agent
          .run(text, { namespace: nodes.folder, session, key: text })
          .pipe(Effect.provideContext(services), Effect.orDie)
      : post(session, text)
    sentAt.set(session, started)
    longest = Math.max(longest, performance.now() - started)
  })

  const all = <E>(each: (session: string, index: number) => Effect.Effect<unknown, E>) =>
    Effect.forEach(names, each, { concurrency: "unbounded", discard: true })
  const round = (times: number) => all((session) => Effect.repeat(say(session, false), { times: times - 1 }))
  yield* round(2)
  // Whoever started first has handed sessions to the others by now.
  yield* Effect.sleep("2 seconds")
  const cost = quietTurns > 0 ? yield* costOf(database.url, sessions * quietTurns, round(quietTurns)) : undefined

  let [isLoaded, pause] = [true, PAUSE]
  const load = yield* Effect.forkChild(
    all((session, index) =>
      Effect.repeat(
        Effect.andThen(say(session, index % DIRECT === 0), () => Effect.sleep(pause)),
        { while: () => isLoaded }
      )
    )
  )

  /** The longest that a message waited, from the fault until every session has had an answer to one sent after it. */
  const through = Effect.fnUntraced(function* <E, R>(name: string, fault: Effect.Effect<unknown, E, R>) {
    log(`trial: ${name}`)
    longest = 0
    yield* fault
    const since = performance.now()
    const recovering = Effect.repeat(Effect.sleep("50 millis"), {
      until: () => names.every((each) => sentAt.get(each)! > since)
    })
    yield* Effect.raceFirst(recovering, Fiber.join(load))
    pause = PAUSE
    return Math.round(longest / 100) / 10
  })
  const midTurn = (name: string, { child }: typeof killed, signal: NodeJS.Signals) =>
    Effect.promise(() => model.midTurn(name, () => child.kill(signal))).pipe(Effect.map(() => (pause = failoverPause)))

  const longestWaitSeconds = {
    calm: yield* through("no fault", Effect.sleep("1 second")),
    kill: yield* through("kill -9 a", midTurn("a", killed, "SIGKILL")),
    freeze: yield* through("SIGSTOP b", midTurn("b", frozen, "SIGSTOP")),
    wake: yield* through(
      "SIGCONT b",
      Effect.andThen(
        Effect.sync(() => frozen.child.kill("SIGCONT")),
        Effect.promise(() => model.nextCall("b"))
      )
    ),
    join: yield* through(
      "add d",
      Effect.andThen(
        runner("d"),
        Effect.promise(() => model.nextCall("d"))
      )
    ),
    restart: yield* through("crash Postgres", database.restart("immediate"))
  }
  isLoaded = false
  yield* Fiber.join(load)

  const found = yield* Effect.provideContext(audit(nodes.folder, accepted), services)
  const failoverSeconds = Math.max(longestWaitSeconds.kill, longestWaitSeconds.freeze)
  return { ...found, failoverSeconds, longestWaitSeconds, ...cost }
}, Effect.scoped)
