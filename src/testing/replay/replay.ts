/** Takes today's agents through a recorded session. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { SteeringInbox } from "../../agent/steering.ts"
import { enqueueAnswer } from "../../agent/tools/answers.ts"
import { Approver } from "../../agent/tools/approval.ts"
import { type ConfigurationError, describe, InvalidInput, type PluginError } from "../../core/Errors.ts"
import { Ids } from "../../core/Ids.ts"
import { open } from "../../runtime/open.ts"
import { type Job, sessionsOf } from "../../session/Sessions.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { Model } from "../../stage/Model.ts"
import type { Entry } from "../../tape/Entry.ts"
import type { TapesError } from "../../tape/operations/sessions.ts"
import { tapeKey } from "../../tape/storeRules.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import type { Subject } from "../simulation.ts"
import { type Testing, testing } from "../subjectTypes.ts"
import { type Attempt, attemptsOf } from "./attempts.ts"
import type { ReplayDiffers } from "./difference.ts"
import { recordedModel } from "./model.ts"
import { callIdsIn } from "./outcomes.ts"
import { Player } from "./Player.ts"
import { disarmed, type Playing, replaying } from "./plugins.ts"
import { load, type Names, type Recording } from "./recording.ts"
import { clockAt } from "./time.ts"
import { makeTools } from "./tools.ts"

/** How much was replayed, and found the same. */
export interface Replayed {
  readonly turns: number
  readonly requests: number
}

type Store = TapeStore["Service"]

/** One store for the runtime, which stands for whichever is current. */
const standingFor = (store: () => Store, id: TapeId, now: () => Playing): Store => ({
  acquire: (tape) => Effect.suspend(() => store().acquire(tape)),
  append: (lease, entries, consume) =>
    Effect.map(store().append(lease, entries, consume), () => {
      // A tape validates its entries on their way to the store.
      if (tapeKey(lease.tape) === tapeKey(id)) now().player.committed(entries.map((entry) => entry as Entry))
    }),
  read: (tape, options) => Effect.suspend(() => store().read(tape, options)),
  enqueue: (tape, item) => Effect.suspend(() => store().enqueue(tape, item)),
  inbox: (tape) => Effect.suspend(() => store().inbox(tape)),
  inboxes: (namespace) => Effect.suspend(() => store().inboxes(namespace)),
  list: (namespace) => Effect.suspend(() => store().list(namespace)),
  remove: (lease) => store().remove(lease)
})

const take = Effect.fnUntraced(function* (runtime: AgentRuntime["Service"], store: Store, id: TapeId, player: Player) {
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
  const turn = sessionsOf(runtime).take(job, {})
  return yield* answers.length > 0 ? Effect.provideService(turn, Approver, (asked) => player.answer(asked)) : turn
})

const run = Effect.fnUntraced(function* (subject: Subject, recording: Recording, names: Names = {}) {
  const { id, entries, before } = yield* load(recording, names)
  const attempts = [...attemptsOf(entries)].filter(({ prompt }) => prompt !== undefined)
  if (attempts[0] === undefined) {
    return yield* new InvalidInput({
      message: "The recording has no turn with a message, so there is nothing to replay."
    })
  }

  const now = () => playing
  const options = yield* disarmed(subject, now)
  const begin = (attempt: Attempt): Playing => {
    const [from, to] = [attempt.start.position, attempt.entries[0]!.position]
    const player = new Player(attempt, callIdsIn(entries.filter(({ position }) => position >= from && position < to)))
    return { player, tools: makeTools(player) }
  }
  let playing = begin(attempts[0])
  let store = yield* before(0)

  const model = recordedModel(() => playing.player)
  const taped = Context.make(Model, model).pipe(
    Context.add(SteeringInbox, { take: Effect.sync(() => playing.player.steers()) }),
    Context.add(
      TapeStore,
      standingFor(() => store, id, now)
    ),
    Context.add(
      Clock.Clock,
      clockAt(() => playing.player.now)
    )
  )
  const given = Layer.provideMerge(subject.services ?? Layer.empty, subject.world ?? Layer.empty)
  const outside = Context.merge(yield* Effect.context(), taped)
  const own = yield* Effect.provideContext(Effect.orDie(Layer.build(Layer.fresh(given))), taped)
  const services = Context.omit(Approver)(Context.mergeAll(outside, own, taped))
  const restore = () => Layer.succeedContext(Context.makeUnsafe<unknown>(services.mapUnsafe))
  const overrides = { model, plugins: [replaying(id.session, now)] }
  const opened = yield* Effect.setContext(
    open({ ...options, restore }, { overrides }),
    Context.add(services, Scope.Scope, yield* Effect.scope)
  )
  const minting = Context.add(services, Ids, (length) => playing.player.mint(length))

  let requests = 0
  for (const attempt of attempts) {
    store = yield* before(attempt.entries[0]!.position)
    const { player } = (playing = begin(attempt))
    const exit = yield* Effect.exit(
      Effect.setContext(take(Context.get(opened, AgentRuntime), store, id, player), minting)
    )
    player.finish(Exit.isFailure(exit) ? describe(Cause.squash(exit.cause)) : undefined)
    if (player.difference !== undefined) return yield* player.difference
    requests += player.compared
  }
  return { turns: new Set(attempts.map(({ turn }) => turn)).size, requests } satisfies Replayed
}, Effect.scoped)

/**
 * Replays a recorded session with today's agents and plugins, and fails at the first thing that they do differently.
 * It needs no model, and runs no tool's handler.
 */
export const replay: Testing<
  [recording: Recording, names?: Names],
  Replayed,
  ReplayDiffers | TapesError | PluginError | ConfigurationError
> = testing(run)
