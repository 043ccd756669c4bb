/** A runtime of today's agents in which a recording answers for the model, the tools and the time. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import { SteeringInbox } from "../../agent/steering.ts"
import { enqueueAnswer } from "../../agent/tools/answers.ts"
import { Approver } from "../../agent/tools/approval.ts"
import { describe } from "../../core/Errors.ts"
import { Ids } from "../../core/Ids.ts"
import { open, type Overrides } from "../../runtime/open.ts"
import type { Restore } from "../../runtime/turn/startAttempt.ts"
import { type Job, type Sessions, sessionsOf } from "../../session/Sessions.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { BeforeProvider, Model } from "../../stage/Model.ts"
import type { Entry } from "../../tape/Entry.ts"
import * as MemoryTapeStore from "../../tape/MemoryTapeStore.ts"
import type { Store } from "../../tape/siblings.ts"
import { tapeKey } from "../../tape/store/storeRules.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import type { Subject } from "../simulation/simulation.ts"
import { recordedModel, unrecordedCall } from "./model.ts"
import { disarmed, type Playing, replaying } from "./plugins.ts"
import { clockAt } from "./time.ts"

/** One store for the runtime, which stands for whichever is current. */
const delegatingStore = (store: () => Store, now: () => Playing | undefined): Store => ({
  acquire: (tape) => Effect.suspend(() => store().acquire(tape)),
  append: (lease, entries, consume) =>
    Effect.map(store().append(lease, entries, consume), () => {
      const { id, player } = now() ?? {}
      // A tape validates its entries on their way to the store.
      if (id && tapeKey(lease.tape) === tapeKey(id)) player?.committed(entries.map((entry) => entry as Entry))
    }),
  read: (tape, options) => Effect.suspend(() => store().read(tape, options)),
  enqueue: (tape, item) => Effect.suspend(() => store().enqueue(tape, item)),
  inbox: (tape) => Effect.suspend(() => store().inbox(tape)),
  inboxes: (namespace) => Effect.suspend(() => store().inboxes(namespace)),
  list: (namespace) => Effect.suspend(() => store().list(namespace)),
  remove: (lease) => store().remove(lease)
})

const take = Effect.fnUntraced(function* (sessions: Sessions["Service"], { id, store, player }: Playing) {
  const { entries, isResume, prompt, start } = player.attempt
  const { agent, handedFrom, caller, envelope, parent, budget: bounds } = start
  const kept = entries.filter((entry) => entry.kind === "call_kept")
  const continues = kept.find((each) => each.continues)?.call.id
  const answers = entries.filter((entry) => entry.kind === "approval_answered")
  // The answers that a kept call went on with came through the inbox.
  if (continues !== undefined) for (const answer of answers) yield* enqueueAnswer(store, id, answer.id, answer)
  const job: Job = isResume
    ? { kind: "resume", ...id }
    : {
        kind: "inbound",
        namespace: id.namespace,
        envelope: { session: id.session, ...envelope, content: prompt },
        agent,
        caller,
        handedFrom,
        bounds,
        continues,
        isAutomatic: kept.length > 0,
        ...(parent?.background && { parent, mayBeChild: true })
      }
  const turn = sessions.take(job, { services: "restored" })
  const isAnswered = answers.length > 0 || player.isLenient
  return yield* isAnswered ? Effect.provideService(turn, Approver, (asked) => player.answer(asked)) : turn
})

/** What is changed beyond the usual, and the time until the first attempt is played. */
interface Opening extends Partial<Pick<Overrides, "plugins" | "onMount">> {
  readonly at: number
  readonly restore?: Restore | undefined
}

export const openToReplay = Effect.fnUntraced(function* (
  subject: Subject,
  { at, restore: own, plugins = [], ...more }: Opening
) {
  let playing: Playing | undefined
  const now = () => playing!
  const { everyone, labels, ...options } = yield* disarmed(subject, now)
  const empty = yield* MemoryTapeStore.make
  const model = recordedModel(() => playing?.player)
  const taped = Context.make(Model, model).pipe(
    Context.add(
      BeforeProvider,
      unrecordedCall(() => playing?.player)
    ),
    Context.add(SteeringInbox, { take: Effect.sync(() => now().player.steers()) }),
    Context.add(
      TapeStore,
      delegatingStore(
        () => playing?.store ?? empty,
        () => playing
      )
    ),
    Context.add(
      Clock.Clock,
      clockAt(() => playing?.player.now ?? at)
    )
  )
  const given = Layer.provideMerge(subject.services ?? Layer.empty, subject.world ?? Layer.empty)
  const outside = Context.merge(yield* Effect.context(), taped)
  const built = yield* Effect.provideContext(Effect.orDie(Layer.build(Layer.fresh(given))), taped)
  const services = Context.omit(Approver)(Context.mergeAll(outside, built, taped))
  const around = Layer.succeedContext(Context.makeUnsafe<unknown>(services.mapUnsafe))
  const restore: Restore = (caller, id) => {
    const restored = own?.(caller, id)
    if (now().isStillToCome) return restored ?? Layer.empty
    return restored === undefined ? around : Layer.merge(around, restored)
  }
  const overrides = { ...more, model, plugins: [replaying(model, now), ...plugins] }
  const opened = yield* Effect.setContext(
    // A turn checks that it has each of its per-turn services.
    open({ ...options, restore: restore as Restore<unknown> }, { overrides }),
    Context.add(services, Scope.Scope, yield* Effect.scope)
  )
  const sessions = sessionsOf(Context.get(opened, AgentRuntime))
  const minting = Context.add(services, Ids, (length) => now().player.mint(length))
  // A preflight reports each cause once, where the logs would repeat it for every session.
  const quiet = Context.add(minting, References.MinimumLogLevel, "None")

  /** Takes one attempt, or does other work in its place. It gives the error that this failed with by itself, if any. */
  const play = Effect.fnUntraced(function* (
    next: Playing,
    work: (sessions: Sessions["Service"], playing: Playing) => Effect.Effect<unknown, unknown> = take
  ) {
    playing = next
    const exit = yield* Effect.exit(Effect.setContext(work(sessions, next), next.player.isLenient ? quiet : minting))
    const error = Exit.isFailure(exit) ? Cause.squash(exit.cause) : undefined
    const wasStopped = next.player.isOver
    next.player.finish(Exit.isFailure(exit) ? describe(error) : undefined)
    return wasStopped ? undefined : error
  })
  return { play, everyone, labels, plugins: options.plugins }
})

export type Play = Effect.Success<ReturnType<typeof openToReplay>>["play"]
