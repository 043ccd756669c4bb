/** Plays the people in a scenario. It can be started again in a new process, and goes on where it had got to. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { Router } from "../../channel/Router.ts"
import type { TurnError } from "../../core/Errors.ts"
import type { TurnResult } from "../../core/TurnResult.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { layerLocal } from "../../session/local.ts"
import { Turns } from "../../session/Sessions.ts"
import type { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { sessionOf } from "../../stage/inbound.ts"
import { type HeldTape, readHeld } from "../../tape/Tape.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { lastTurn, pendingIn } from "../../tape/turns.ts"
import { isConcurrent, isTimed, type Scenario, type ScenarioTurn } from "../Scenario.ts"
import { playedIn, PlayedTurn, playedWithKey } from "./PlayedTurn.ts"
import type { Saboteur } from "./Saboteur.ts"
import { makeScript } from "./script.ts"
import type { TimerLog } from "./timerLog.ts"
import { deliver, setTimer } from "./timersAndEvents.ts"
import type { VirtualTime } from "./virtualTime.ts"

/** Time passes between turns, so that anything which depends on it shows. */
const PAUSE = 61_000

/** Longer than a timer that could not fire waits for its next try. */
const CALM = "45 seconds"

const STUCK = `The turn had not ended after 1 hour of simulated time with no write and no handler ending. It is stuck, or it waits long for something real.`

/** Another message has come between, and has cancelled the ask or taken the turn's place. */
const isOvertaken = (error: TurnError) =>
  error._tag === "NotFound" || (error._tag === "InvalidInput" && /has already been|has moved on/.test(error.message))

export const makeScenarioPlayer = (
  scenario: Scenario,
  agent: string | undefined,
  lastWords: ReadonlyMap<string | undefined, string>,
  saboteur: Saboteur,
  { stalled, pause, restartChoices }: VirtualTime,
  { timers, enough }: TimerLog
) => {
  const all = scenario.turns.map((script, index) => new PlayedTurn(script, index))
  const timed = isTimed(scenario)
  const concurrent = isConcurrent(scenario) || timed

  /** A router gives no result, so each attempt's is noted on its way to the session's owner. */
  const noting = (turns: Turns["Service"]): Turns["Service"] => ({
    ...turns,
    take(job, options, hold) {
      let tape: HeldTape | undefined
      return Effect.onExit(
        turns.take(job, options, (id) => Effect.map(hold(id), (held) => ((tape = held.tape), held))),
        (exit) =>
          Effect.sync(() => {
            const played = job.kind === "inbound" ? playedWithKey(all, job.key) : playedIn(all, tape?.entries)
            if (played !== undefined) played.attempt = exit
            // A timer's turn, and one that has waited, ends later. One that no message began shows if it dies.
            const owner = played ?? (Exit.hasDies(exit) ? all.findLast(({ outcome }) => outcome) : undefined)
            const isLate = timed && !Option.exists(Exit.findErrorOption(exit), isOvertaken)
            if (isLate && owner?.outcome && !Exit.hasDies(owner.outcome.exit))
              owner.outcome = { exit, faults: saboteur.struck.slice(owner.struckBefore) }
          })
      )
    }
  })

  /** The key makes sending it again a resume. */
  const takeDirectly = Effect.fnUntraced(
    function* (played: PlayedTurn) {
      let result = yield* Capstan.processInbound(played.script.envelope, { agent, key: played.key })
      for (let [next] = result.pending; next !== undefined; [next] = result.pending) {
        const { approved, reply } = played.answerTo(next) ?? {}
        if (approved === undefined) break
        result = yield* (approved ? Capstan.approve : Capstan.deny)(next.id, { session: result.session, reply })
      }
      return result
    },
    Effect.catchIf(
      (error) => concurrent && isOvertaken(error),
      () => Effect.interrupt
    )
  )

  /** Answers those of a turn's asks that are not in `answered`, and says whether there was any. */
  const answerAsks = Effect.fnUntraced(function* (played: PlayedTurn, session: string, answered: Set<string>) {
    const [router, { size }] = [yield* Router, answered]
    const turn = lastTurn(yield* readHeld(yield* TapeStore, { namespace: "default", session }))
    for (const pending of turn?.start.key === played.key ? pendingIn(turn.entries) : []) {
      const approval = played.answerTo(pending)
      if (approval === undefined || answered.has(pending.id)) continue
      answered.add(pending.id)
      yield* Effect.catchIf(router.answer(pending.id, approval, { session }), isOvertaken, () => Effect.void)
    }
    return answered.size > size
  })

  const takeByRouter = Effect.fnUntraced(function* (played: PlayedTurn, action: NonNullable<ScenarioTurn["router"]>) {
    const router = yield* Router
    const accepted = yield* router.submit(played.script.envelope, { agent, key: played.key, preferred: { action } })
    const session = accepted.fork ?? accepted.session
    const early = Effect.suspend(() => played.until(played.points + 1)).pipe(
      Effect.andThen(Effect.suspend(() => Effect.ignore(answerAsks(played, session, new Set()))))
    )
    if (played.script.answersEarly) yield* Effect.forkChild(Effect.forever(early))
    const answered = new Set<string>()
    do yield* Effect.andThen(router.idle(accepted), router.idle({ session }))
    while (yield* answerAsks(played, session, answered))
    // A message that steered another turn, or was dropped, has had none of its own.
    return yield* played.attempt ?? Effect.interrupt
  })

  const cancel = Effect.fnUntraced(function* (
    played: PlayedTurn,
    { at, delayMs = 0, quit }: NonNullable<ScenarioTurn["cancel"]>
  ) {
    yield* Effect.andThen(played.until(Math.max(1, at)), delayMs > 0 ? Effect.sleep(delayMs) : Effect.void)
    if (played.cancelledAt !== undefined || played.session === undefined) return
    played.cancelledAt = played.outcome === undefined ? played.place : "after it has ended"
    yield* Effect.ignore((yield* Router)[quit ? "quit" : "cancel"]({ session: played.session }))
  })

  const stuck = Effect.andThen(stalled, Effect.die(new Error(STUCK)))
  const direct = new Set<Fiber.Fiber<unknown, unknown>>()
  saboteur.canInterrupt = () => direct.size > 0
  saboteur.interrupt = () => direct.forEach((fiber) => fiber.interruptUnsafe())

  const play = Effect.fnUntraced(function* (played: PlayedTurn, first: PlayedTurn) {
    const { script } = played
    if (played.outcome !== undefined) return
    if (played !== first) yield* first.until(script.during ?? 0)
    if (played.struckBefore === undefined) saboteur.add(script.faults)
    played.struckBefore ??= saboteur.struck.length
    if (script.cancel !== undefined) yield* Effect.forkChild(cancel(played, script.cancel))
    const isTimer = (script.laterMs ?? script.cron) !== undefined
    const taking = isTimer
      ? Effect.flatMap(setTimer(played, agent), () => played.attempt ?? Effect.interrupt)
      : script.router === undefined
        ? takeDirectly(played)
        : takeByRouter(played, script.router)
    const fiber = yield* Effect.forkChild(
      Effect.raceFirst<TurnResult, unknown, AgentRuntime | TapeStore | Router, never, never, never>(taking, stuck)
    )
    if (script.router === undefined && !isTimer) direct.add(fiber)
    played.outcome = { exit: yield* Fiber.await(fiber), faults: saboteur.struck.slice(played.struckBefore) }
    direct.delete(fiber)
    played.notify()
  })

  /** A turn, and its events. Those that a crash has cut off come again. */
  const playWithEvents = (played: PlayedTurn, first: PlayedTurn) => {
    const sending = (isEarly: boolean) =>
      Effect.forEach(
        played.script.events ?? [],
        Effect.fnUntraced(function* (event, index) {
          if ((event.at === 0) !== isEarly || played.delivered.has(index)) return
          yield* played.until(event.at)
          yield* deliver(event, played.session ?? sessionOf(played.script.envelope), pass)
          played.delivered.add(index)
        }),
        { concurrency: "unbounded" }
      )
    return Effect.andThen(sending(true), Effect.all([play(played, first), sending(false)], { concurrency: 2 }))
  }

  const pass = (millis: number) =>
    timed || timers.length > 0 ? Effect.raceFirst(pause(millis), enough) : pause(millis)

  const converse = Effect.gen(function* () {
    direct.clear()
    for (const [index, first] of all.entries()) {
      if (index > 0 && first.script.during !== undefined) continue
      const round = [first, ...Arr.takeWhile(all.slice(index + 1), ({ script }) => script.during !== undefined)]
      if (round.every(({ outcome, delivered, script }) => outcome && delivered.size === (script.events?.length ?? 0)))
        continue
      if (index > 0) yield* pass(first.script.pauseMs ?? PAUSE)
      yield* restartChoices
      yield* Effect.forEach(round, (played) => (played.script.events ? playWithEvents : play)(played, first), {
        concurrency: round.length,
        discard: true
      })
    }
  })

  let restEnds: number | undefined
  let calmAt: number | undefined
  /** The rest, and then the calm phase: no more faults strike, and all the work that the router has accepted must finish. */
  const finish = Effect.gen(function* () {
    if (timed && calmAt === undefined) {
      const now = yield* Clock.currentTimeMillis
      restEnds ??= now + (scenario.restMs ?? 0)
      yield* pass(Math.max(0, restEnds - now))
      for (const played of all)
        if (played.session !== undefined) yield* Effect.ignore(answerAsks(played, played.session, new Set()))
      calmAt = yield* Clock.currentTimeMillis
    }
    saboteur.isCalm = true
    if (timed) yield* Effect.sleep(CALM)
    yield* Effect.raceFirst((yield* Router).drain(Infinity), stalled)
  })
  const withRouter = <R>(work: Effect.Effect<void, never, R>) =>
    Effect.provide(work, Layer.fresh(Router.layer({ enabled: [] })))

  const needsRouter = timed || scenario.turns.some(({ router, cancel }) => (router ?? cancel) !== undefined)
  const carryOn = Effect.gen(function* () {
    // With no turn that needs it, nothing asks for the router.
    if (!needsRouter) return yield* converse as Effect.Effect<void, never, AgentRuntime | TapeStore>
    yield* withRouter(Effect.andThen(converse, finish))
    // Work that a failed write has left queued is taken up by the next router to start.
    if (saboteur.struck.some(({ kind }) => kind === "store")) yield* withRouter(finish)
  })

  return {
    turns: () =>
      all.flatMap(({ outcome, cancelledAt }) => (outcome ? [{ ...outcome, ...(cancelledAt && { cancelledAt }) }] : [])),
    sessions: Layer.provide(layerLocal, Layer.effect(Turns, Effect.map(Turns, noting))),
    calmAt: () => calmAt,
    ...makeScript(all, lastWords, saboteur, concurrent),
    carryOn
  }
}
