/** Messages for later, and schedules. They need only the store, and a router fires them. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { isDeepStrictEqual } from "node:util"
import * as Envelope from "../core/Envelope.ts"
import { InvalidInput, type StoreError } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import { Ids } from "../core/Ids.ts"
import { isBlank } from "../core/Message.ts"
import { checkName } from "../core/text/names.ts"
import { inheritedFields } from "../core/data/json.ts"
import { tooLarge } from "../core/sizes.ts"
import { type Time, timeOf } from "../core/text/time.ts"
import { sessionOfTurn } from "../session/forks.ts"
import { originOf } from "../session/Inbox.ts"
import {
  findDue,
  type Kept,
  MAX_TIMERS,
  nextFiring,
  readTimers,
  shelve,
  type Shelved,
  shown,
  type Timer
} from "../session/timers.ts"
import { sessionOf } from "../stage/inbound.ts"
import { addresseeOf, namespaceOr, Turn } from "../stage/Turn.ts"
import { asStored } from "../tape/redaction.ts"
import { holdShelf } from "../tape/siblings.ts"
import { TapeStore } from "../tape/TapeStore.ts"

/** The namespace and session of a timer. Inside a turn, both default to that turn's. */
export interface Where {
  readonly namespace?: string | undefined
  readonly session?: string | undefined
}

/** The options of `Timers.add`: what to send, as whom, and when. Give either `at` or `cron`. */
export interface Options extends Where {
  /** The timer's name, by default a random one. The timer replaces any of the same name in its session. */
  readonly name?: string | undefined
  /** The message to send, with the address of its reply. Inside a turn, plain text gets that turn's address. */
  readonly message: Envelope.Envelope
  /** The time at which to send the message once. */
  readonly at?: Time | undefined
  /** A schedule, as a cron expression: five fields, six with the seconds first, or a name such as `@daily`. */
  readonly cron?: string | undefined
  /** The time zone of `cron`. The default is UTC. */
  readonly zone?: string | undefined
  /**
   * What to do about firings that were missed while nothing ran: fire `once` for them all, which is the default, or
   * `skip` them.
   */
  readonly missed?: "once" | "skip" | undefined
  /** The caller that the message is sent as. */
  readonly caller?: Schema.Json | undefined
  /** The name of the agent that takes the message. */
  readonly agent?: string | undefined
}

const NAME = /^[\w.:-]{1,64}$/

const refuse = (message: string) => new InvalidInput({ message })

/** The timer that ends a wait is that wait's own: without it, the call would wait for ever. */
const keysNamed = (name: string, all: ReadonlyArray<Shelved>) =>
  all.filter((each) => each.name === name && !each.ends).map(({ key }) => key)

const currentTurn = Effect.map(Effect.serviceOption(Turn), Option.getOrUndefined)

const messageOf = Effect.fnUntraced(function* (options: Options) {
  const turn = yield* currentTurn
  const content = Envelope.content(options.message)
  const excess = isBlank(content) ? "empty" : tooLarge(content)
  if (excess !== undefined) return yield* refuse(`The message is ${excess}.`)
  if (!Schema.is(Schema.UndefinedOr(Schema.Json))(options.caller)) return yield* refuse("The caller must be JSON.")
  if (turn?.parent !== undefined && options.session === undefined)
    return yield* refuse("A child's session takes no messages of its own. Its parent can set the timer.")
  const session = options.session ?? (turn ? sessionOfTurn(turn) : sessionOf(options.message))
  yield* checkName("session id", session)
  const address = turn !== undefined && typeof options.message === "string" ? turn.envelope : options.message
  const { reportsInARow: _, ...envelope } = inheritedFields(address, session)
  const [caller, agent] = [options.caller ?? turn?.caller, options.agent ?? (turn && addresseeOf(turn))]
  // A router that lacks the turn's channel could not send the reply.
  const via = turn && (yield* originOf(yield* TapeStore, { namespace: turn.namespace, session })).via
  return { kind: "message", id: (yield* Ids)(16), session, via, at: 0, content, envelope, caller, agent } as const
})

/**
 * Sets a timer, which sends a message to a session later or on a schedule. An open router fires it. A schedule that is
 * set again unchanged keeps its next firing, so a program can set it at every start.
 *
 * @example
 * yield* Timers.add({ session: "ada", name: "digest", cron: "0 9 * * *", message: "Summarise the new orders." })
 */
export const add = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<Timer, InvalidInput | StoreError, TapeStore | Scope.Scope> {
  const { at, cron, zone = "UTC", missed = "once" } = options
  const message = yield* messageOf(options)
  const { name = message.id } = options
  if (!NAME.test(name))
    return yield* refuse(`A timer's name is 1 to 64 letters, digits and any of _ . : -, and "${name}" is not.`)
  if ((at === undefined) === (cron === undefined))
    return yield* refuse("A timer needs either a time or a cron expression, and not both.")
  if (missed !== "once" && missed !== "skip") return yield* refuse(`"missed" must be "once" or "skip".`)
  const recurs = cron === undefined ? undefined : { cron, zone: zone.trim(), missed }
  const due = yield* recurs ? nextFiring(recurs, yield* Clock.currentTimeMillis) : timeOf(at!)

  const store = yield* TapeStore
  const id = { namespace: yield* namespaceOr(options.namespace), session: message.session }
  yield* checkName("namespace", id.namespace)
  const take = yield* holdShelf(store, id)
  const { all, live } = yield* readTimers(store, id)
  const earlier = live.get(name)
  const essence = (kept: Kept) => frozen([kept.recurs ?? null, { ...kept.message, id: "" }])
  if (recurs && earlier && isDeepStrictEqual(essence(earlier), essence(asStored(store, { name, message, recurs }))))
    return shown(id, earlier)
  if (earlier === undefined && live.size >= MAX_TIMERS)
    return yield* refuse(`The session has ${MAX_TIMERS} timers, which is its limit.`)
  yield* shelve(store, id, due, { name, message, recurs })
  yield* take(keysNamed(name, all))
  return shown(id, { name, message, recurs, due })
}, Effect.scoped)

const sessionIn = ({ session }: Where) => Effect.map(currentTurn, (turn) => session ?? (turn && sessionOfTurn(turn)))

/** Lists the timers of a session or, with no `session`, of the namespace. The one that fires next is first. */
export const list = Effect.fnUntraced(function* (
  where: Where = {}
): Effect.fn.Return<Array<Timer>, StoreError, TapeStore> {
  const [store, namespace, session] = [yield* TapeStore, yield* namespaceOr(where.namespace), yield* sessionIn(where)]
  const ids = session === undefined ? (yield* findDue(store, Infinity, namespace)).sessions : [{ namespace, session }]
  const found = yield* Effect.forEach(ids, (id) =>
    Effect.map(readTimers(store, id), ({ live }) => [...live.values()].map((timer) => shown(id, timer)))
  )
  return found.flat().sort((a, b) => a.at - b.at)
})

/**
 * Removes a timer, and returns whether there was one. To stop a firing that is already queued, cancel it through the
 * router.
 */
export const remove = Effect.fnUntraced(function* (
  name: string,
  where: Where = {}
): Effect.fn.Return<boolean, InvalidInput | StoreError, TapeStore | Scope.Scope> {
  const [store, namespace, session] = [yield* TapeStore, yield* namespaceOr(where.namespace), yield* sessionIn(where)]
  if (session === undefined) return yield* refuse("Name the session whose timer this is.")
  const take = yield* holdShelf(store, { namespace, session })
  const keys = keysNamed(name, (yield* readTimers(store, { namespace, session })).all)
  yield* take(keys)
  return keys.length > 0
}, Effect.scoped)
