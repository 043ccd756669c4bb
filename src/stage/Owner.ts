/** Whose code is running, and which services only that code may see. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { type Answer, answer } from "../core/Answer.ts"
import { describe, isTagged, StageError, type TurnError } from "../core/Errors.ts"

type Services = Context.Context<never>

/** The contribution that a piece of code came from. */
export interface Owner {
  readonly plugin: string
  readonly name: string
  /** Turns the caller's context into the one that the owner's code runs in. */
  readonly enter: (caller: Services) => Services
}

/** A contribution's value, with its owner. */
export interface Owned<A> {
  readonly owner: Owner
  readonly value: A
}

/** `plugin/name`, as logs and the tape show an owner. */
export const label = (owner: Owner): string => `${owner.plugin}/${owner.name}`

/** The private services now in force, and the context that they were laid over. */
const Inside = Context.Service<{ readonly own: Services; readonly outer: Services } | undefined>(
  "effect-capstan/Inside"
)

/** The services around a Layer as it is built, less those that belong to the building itself. */
export const captured: Effect.Effect<Services> = Effect.map(
  Effect.context(),
  Context.omit(Scope.Scope, Tracer.ParentSpan, Layer.CurrentMemoMap)
)

/**
 * Takes `own` services back out of a context, uncovering those of `outer`. The rest stays, so a span or a service
 * that middleware puts around `next` reaches what it wraps.
 */
export const without = (context: Services, own: Services, outer: Services): Services => {
  const services = new Map(context.mapUnsafe)
  for (const [key, service] of own.mapUnsafe) {
    if (services.get(key) !== service) continue
    if (outer.mapUnsafe.has(key)) services.set(key, outer.mapUnsafe.get(key))
    else services.delete(key)
  }
  return Context.makeUnsafe(services)
}

/** Takes out the private services of whichever plugin's code is running. */
export const leave = (context: Services): Services => {
  const inside = Context.getOrUndefined(context, Inside)
  return inside === undefined ? context : Context.add(without(context, inside.own, inside.outer), Inside, undefined)
}

/** The services with these keys. */
export const only = (services: Services, keep: (key: string) => boolean): Services =>
  Context.makeUnsafe(new Map([...services.mapUnsafe].filter(([key]) => keep(key))))

const FIBER_SETTINGS =
  /^(effect-capstan\/|effect\/(References|Loggers?|Clock|Tracer|Scheduler|Random|Console|ConfigProvider|ErrorReporter|(observability\/)?Metric)\b)/

/** How a fiber logs, traces and tells the time is its caller's to say, and so are Capstan's own services. */
export const isFiberSetting = (key: string): boolean => FIBER_SETTINGS.test(key)

/** The services that stay as they were built, whatever a caller has under the same keys. */
export const lasting = (services: Services): Services => only(services, (key) => !isFiberSetting(key))

/** What the turn's caller had: all of it, and the part that the host's services cover. */
export const FromCaller = Context.Reference<{ readonly all: Services; readonly covered: Services }>(
  "effect-capstan/FromCaller",
  { defaultValue: () => ({ all: Context.empty(), covered: Context.empty() }) }
)

/** Makes the `enter` of a plugin with these private and per-turn services. It first leaves whichever plugin called. */
export const entering = (built: Services, perTurnKeys: ReadonlyArray<string>): Owner["enter"] =>
  built.mapUnsafe.size === 0 && perTurnKeys.length === 0
    ? leave
    : (caller) => {
        const outer = leave(caller)
        const perTurn = () => only(Context.get(outer, FromCaller).all, (key) => perTurnKeys.includes(key))
        const own = perTurnKeys.length === 0 ? built : Context.merge(built, perTurn())
        return Context.add(Context.merge(outer, own), Inside, { own, outer })
      }

/** Calls a handler among its owner's services. */
export const callAs = <A>(owner: Owner, handler: () => Answer<A>): Effect.Effect<A, unknown> =>
  Effect.updateContext(answer(handler), owner.enter)

/** A tagged error passes intact, as does an interruption. Anything else becomes a `StageError` naming the culprit. */
export const blame = (cause: Cause.Cause<unknown>, stage: string, owner?: Owner): Cause.Cause<TurnError> => {
  const failure = Cause.squash(cause)
  // The caller's type gains a plugin's own errors through the plugin's type.
  // `Done` has a tag too, and would pass for the end of the turn's stream.
  const isOwnError = isTagged(failure) && !Cause.isDone(failure)
  if (Cause.hasFails(cause) ? isOwnError : !Cause.hasDies(cause)) return cause as Cause.Cause<TurnError>
  const culprit = owner === undefined ? stage : `"${owner.name}" of plugin "${owner.plugin}", on ${stage},`
  const message = `${culprit} failed: ${describe(failure)}`
  return Cause.fail(new StageError({ stage, plugin: owner?.plugin, message, cause: failure }))
}

/** Calls a handler whose failure fails the turn. */
export const callOrFail = <A>(what: string, owner: Owner, handler: () => Answer<A>): Effect.Effect<A, TurnError> =>
  Effect.catchCause(callAs(owner, handler), (cause) => Effect.failCause(blame(cause, what, owner)))

/** Calls a handler whose failure is logged and skipped. */
export const callOrSkip = <A>(what: string, owner: Owner, handler: () => Answer<A>): Effect.Effect<A | void> =>
  Effect.catchCause(callAs(owner, handler), (cause) =>
    Effect.logWarning(`The ${what} "${owner.name}" of plugin "${owner.plugin}" failed, and was skipped.`, cause)
  )
