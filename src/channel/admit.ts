/** Decides on a message, and stores it. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { checkBudget } from "../agent/budget/Budget.ts"
import { Admission, AdmissionSchema } from "../core/Admission.ts"
import { answer } from "../core/Answer.ts"
import * as Envelope from "../core/Envelope.ts"
import { InvalidInput, StageError, type StoreError, type TurnError } from "../core/Errors.ts"
import { Ids } from "../core/Ids.ts"
import { isBlank } from "../core/Message.ts"
import { checkName } from "../core/text/names.ts"
import { plainFields } from "../core/data/json.ts"
import { tooLarge } from "../core/sizes.ts"
import { timeOf } from "../core/text/time.ts"
import { Inbox, isSameSender, keyOf, type Message, type Work } from "../session/Inbox.ts"
import type { Inboxes, Sessions } from "../session/Sessions.ts"
import { hasRoom } from "../session/slots.ts"
import { MAX_TIMERS, readTimers, shelve } from "../session/timers.ts"
import { defaultTryLimits } from "../session/tries.ts"
import { isAnswer } from "../stage/Hook.ts"
import { AdmitMessage, type AdmitMessageInput, ResolveSession } from "../stage/inbound.ts"
import { blame } from "../stage/Owner.ts"
import { Turn } from "../stage/Turn.ts"
import { forkFor } from "../tape/operations/fork.ts"
import { exists } from "../tape/operations/sessions.ts"
import type { Store } from "../tape/siblings.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { lastTurn } from "../tape/turns.ts"
import { type Accepted, Busy, type SubmitOptions } from "./RouterService.ts"
import type { Supervised } from "./supervise.ts"

/** How much work a router takes on. Beyond these limits, `submit` fails with `Busy`. */
export interface RouterLimits {
  /** The most messages that may wait in one session. The default is 100. */
  readonly queue: number
  /** The most turns at once on the forks of one session. The default is 4. */
  readonly forks: number
  /**
   * The most turns at once in this process, by default 2,048. At the limit, a namespace with less than an equal share
   * waits for a place.
   */
  readonly turns: number
  /** How many times a message may crash the process before it is set aside. The default is 4. */
  readonly crashes?: number
}

export const defaultLimits = { queue: 100, forks: 4, turns: defaultTryLimits.turns, crashes: defaultTryLimits.crashes }

const KEY_LENGTH = 16

/** What admitting needs of its router. */
export interface Admitter {
  readonly store: Store
  readonly sessions: Sessions["Service"]
  readonly inboxes: Inboxes
  /** Messages are decided on one at a time in each session, so each decision sees the messages before it. */
  readonly oneAtATime: Inboxes["exclusively"]
  readonly limits: RouterLimits
  readonly stamp: Schema.JsonObject | undefined
  readonly channels: ReadonlyMap<unknown, Supervised>
}

/** The sessions on whose messages the code around this is deciding. If it submits another, that cannot wait for it. */
const Deciding = Context.Reference<ReadonlyArray<string>>("effect-capstan/Deciding", { defaultValue: () => [] })

type Options = SubmitOptions & { readonly namespace: string; readonly via: string | undefined }

const isAdmission = Schema.is(AdmissionSchema)
export const isPause = (input: Duration.Input = 0) => Option.exists(Duration.fromInput(input), Duration.isFinite)
const isCaller = Schema.is(Schema.UndefinedOr(Schema.Json))

const decide = Effect.fnUntraced(function* (
  { channels }: Admitter,
  input: AdmitMessageInput,
  given: Admission | undefined
) {
  const { channel } = channels.get(Envelope.field(input.envelope, "channel")) ?? {}
  const own = yield* answer(() => given ?? channel?.admit?.(input)).pipe(
    Effect.catchCause((cause) => Effect.failCause(blame(cause, "The channel's admit")))
  )
  const admission = isAnswer(own) ? own : yield* AdmitMessage.run(input)
  if (isAdmission(admission)) return admission
  const message = "A message was admitted with something that is not an Admission."
  return yield* new StageError({ stage: AdmitMessage.stageName, message })
})

const senderOf = Effect.fnUntraced(function* ({ store }: Admitter, id: TapeId, work: Work, agent: string) {
  if (work.kind === "message") return work
  const { start } = lastTurn(yield* readHeld(store, id)) ?? {}
  return {
    caller: start?.caller,
    agent: start?.handedFrom?.[0] ?? start?.agent ?? agent,
    envelope: start?.envelope ?? {}
  }
})

/** Makes of a decision what the session's state allows. */
const place = Effect.fnUntraced(function* (
  admitter: Admitter,
  id: TapeId,
  inbox: Inbox,
  message: Message,
  { action, reason }: Admission
): Effect.fn.Return<{ readonly action: Admission["action"]; readonly message: Message }, StoreError> {
  const [running] = inbox.line
  if (action === "drop")
    return { action, message: { ...message, content: "", envelope: {}, refusal: reason ?? "It was not admitted." } }
  if (running === undefined) return { action: "process", message } as const
  if (action === "process") return { action, message: { ...message, isForked: true } }
  const steers = action === "steer" && isSameSender(message, yield* senderOf(admitter, id, running, message.agent!))
  return steers
    ? { action, message: { ...message, steers: keyOf(running) } }
    : ({ action: "follow_up", message } as const)
})

const refusalOf = ({ limits, inboxes }: Admitter, id: TapeId, inbox: Inbox, { isForked }: Message) => {
  const busy = (reason: Busy["reason"], who: string, what: string) =>
    new Busy({ reason, message: `${who} has ${what}, which is its limit. Send the message again later.` })
  const waiting = inbox.line.length - 1 + inbox.dead.size
  if (isForked && inbox.forked.filter(({ parent }) => !parent).length >= limits.forks)
    return busy("forks", "The session", `${limits.forks} turns on forks`)
  if (!isForked && waiting >= limits.queue) return busy("queue", "The session", `${limits.queue} messages waiting`)
  const isFull = (isForked || !inboxes.isAwake(id)) && !hasRoom(inboxes.load, id.namespace, limits.turns)
  return isFull ? busy("turns", "The router", `${limits.turns} turns running`) : undefined
}

/** Keeps a message as a timer. */
const postpone = Effect.fnUntraced(function* (store: Store, id: TapeId, due: number, message: Message) {
  const { live } = yield* readTimers(store, id)
  if (live.has(message.id)) return "queued"
  if (live.size >= MAX_TIMERS)
    return new Busy({ reason: "queue", message: `The session has ${MAX_TIMERS} timers, which is its limit.` })
  return (yield* shelve(store, id, due, { name: message.id, message: { ...message, debounce: undefined } })).status
})

const accept = Effect.fnUntraced(function* (
  admitter: Admitter,
  id: TapeId,
  envelope: Envelope.Envelope,
  options: Options
) {
  const { store, inboxes } = admitter
  const { agent, caller } = yield* Turn
  const key = options.key ?? (yield* Ids)(KEY_LENGTH)
  const accepted = (action: Accepted["action"], isForked: boolean | undefined, reason?: string): Accepted => ({
    ...id,
    key,
    action,
    ...(action !== "duplicate" && { reason }),
    ...(isForked && { fork: forkFor(id, key).session })
  })
  const due = options.at === undefined ? undefined : yield* timeOf(options.at)
  const bounds = yield* checkBudget(options.budget)
  const before = yield* Inbox.read(store, id)
  const queued = before.items.find((each): each is Message => each.kind === "message" && each.id === key)
  if (queued !== undefined) return yield* Effect.as(inboxes.wake(id), accepted("duplicate", queued.isForked))

  const input = { envelope, session: id.session, snapshot: before.snapshot(id.session) }
  const decided = yield* decide(admitter, input, options.admission)

  // The inbox is read again: the decision may have taken long, or have cancelled the turn or submitted a message.
  const storing = Effect.gen(function* () {
    const inbox = yield* Inbox.read(store, id)
    const isOutdated =
      decided.action === "process" && !options.admission && before.line.length === 0 && inbox.line.length > 0
    const admission = isOutdated
      ? Admission.followUp
      : decided.action === "follow_up"
        ? (options.preferred ?? decided)
        : decided
    const given: Message = {
      kind: "message",
      id: key,
      session: id.session,
      via: options.via,
      at: yield* Clock.currentTimeMillis,
      content: Envelope.content(envelope),
      envelope: { ...plainFields(envelope, id.session), ...admitter.stamp },
      caller,
      agent,
      bounds,
      debounce: Duration.toMillis(options.debounce ?? 0) || undefined
    }
    if (due !== undefined && admission.action !== "drop") {
      const status = yield* postpone(store, id, due, given)
      return status instanceof Busy ? status : accepted(status === "accepted" ? "follow_up" : "duplicate", false)
    }
    const { action, message } = yield* place(admitter, id, inbox, given, admission)
    const refusal = refusalOf(admitter, id, inbox, message)
    if (refusal !== undefined) return refusal
    const { status } = yield* inboxes.post(id, message)
    if (status === "accepted") return accepted(action, message.isForked, admission.reason)
    return accepted("duplicate", yield* exists(store, forkFor(id, key)))
  })
  return yield* inboxes.exclusively(id, storing)
})

/** Refuses a message that could not be stored or sent on, and says which session any other is for. */
export const sessionFor = Effect.fnUntraced(function* (
  envelope: Envelope.Envelope,
  { caller, session: named }: SubmitOptions
) {
  const excess = tooLarge(Envelope.content(envelope))
  if (excess !== undefined) return yield* new InvalidInput({ message: `The message is ${excess}.` })
  if (!isCaller(caller)) return yield* new InvalidInput({ message: "The caller must be JSON." })
  const session = named ?? (yield* ResolveSession.run({ envelope }))
  yield* checkName("session id", session)
  return session
})

const admit = Effect.fnUntraced(function* (admitter: Admitter, envelope: Envelope.Envelope, options: Options) {
  if (isBlank(Envelope.content(envelope))) return yield* new InvalidInput({ message: "The message is empty." })
  if (!isPause(options.debounce))
    return yield* new InvalidInput({ message: `The debounce must be a duration, such as "1 second".` })
  const session = yield* sessionFor(envelope, options)
  const id = { namespace: options.namespace, session }
  const deciding = yield* Deciding
  const accepting = accept(admitter, id, envelope, options).pipe(
    Effect.provideService(Turn, { ...(yield* Turn), session }),
    Effect.provideService(Deciding, [...deciding, tapeKey(id)])
  )
  return yield* deciding.includes(tapeKey(id)) ? accepting : admitter.oneAtATime(id, accepting)
})

/** `Busy` is no failure of a turn, so it passes the runtime as a value, and no `onError` hook hears of it. */
export const submit = (
  admitter: Admitter,
  envelope: Envelope.Envelope,
  options: Options
): Effect.Effect<Accepted, TurnError | Busy> =>
  Effect.flatMap(admitter.sessions.beforeTurn(envelope, options, admit(admitter, envelope, options)), (result) =>
    result instanceof Busy ? Effect.fail(result) : Effect.succeed<Accepted>(result)
  )
