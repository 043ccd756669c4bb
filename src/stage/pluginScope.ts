/**
 * Which services a plugin's code sees. `enter` lays a plugin's own services over its caller's, and `leave` takes them
 * off again, so that no plugin sees another's config or private Layers.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"

export type Services = Context.Context<never>

/** Turns a caller's context into the one that some code runs in. */
export type Enter = (caller: Services) => Services

/** The services that belong to whoever calls, whatever a plugin or a runtime was built with. */
export const CALLER_KEYS: ReadonlySet<string> = new Set([
  // How a fiber runs, tells the time and reads its settings.
  "effect/Clock",
  "effect/ConfigProvider",
  "effect/Random",
  "effect/Scheduler",
  "effect/Scheduler/MaxOpsBeforeYield",
  "effect/Scheduler/PreventSchedulerYield",
  // How it logs.
  "effect/Console",
  "effect/ErrorReporter/CurrentErrorReporters",
  "effect/Logger/CurrentLoggers",
  "effect/Logger/LogToStderr",
  "effect/References/CurrentLogAnnotations",
  "effect/References/CurrentLogLevel",
  "effect/References/CurrentLogSpans",
  "effect/References/MinimumLogLevel",
  "effect/References/UnhandledLogLevel",
  // How it is traced and measured.
  "effect/Metric/CurrentMetricAttributes",
  "effect/Metric/FiberRuntimeMetrics",
  "effect/Metric/MetricRegistry",
  "effect/References/CurrentStackFrame",
  "effect/References/TracerEnabled",
  "effect/References/TracerSpanAnnotations",
  "effect/References/TracerSpanLinks",
  "effect/References/TracerTimingEnabled",
  "effect/Tracer",
  "effect/Tracer/CurrentTraceLevel",
  "effect/Tracer/DisablePropagation",
  "effect/Tracer/MinimumTraceLevel",
  "effect/Tracer/ParentSpan",
  "effect-capstan/CaptureContent",
  // The runtime.
  "effect-capstan/AgentRuntime",
  "effect-capstan/Approver",
  "effect-capstan/Coverage",
  "effect-capstan/Environment",
  "effect-capstan/Ids",
  "effect-capstan/MountedSidecars",
  "effect-capstan/Router",
  "effect-capstan/SteeringInbox",
  "effect-capstan/TapeStore",
  "effect-capstan/Wiring",
  // The turn that is running. Its stages belong to the caller too.
  "effect-capstan/Allowed",
  "effect-capstan/Attempt",
  "effect-capstan/Call",
  "effect-capstan/CalledByLoop",
  "effect-capstan/Deciding",
  "effect-capstan/EnclosingTapes",
  "effect-capstan/Model",
  "effect-capstan/OnSend",
  "effect-capstan/Retries",
  "effect-capstan/ToRouter",
  "effect-capstan/Turn",
  "effect-capstan/TurnCaller",
  "effect-capstan/Unreturned"
])

/** Each stage's service key is this, followed by the stage's name. */
export const STAGE_PREFIX = "effect-capstan/stage/"

/** The services that `enter` has laid over a context, and that context. */
const Entered = Context.Service<{ readonly own: Services; readonly outer: Services } | undefined>(
  "effect-capstan/Entered"
)

/** The services of the code that started the turn: all of them, and those that the host's services hide. */
const TurnCaller = Context.Reference<{ readonly all: Services; readonly hidden: Services }>(
  "effect-capstan/TurnCaller",
  { defaultValue: () => ({ all: Context.empty(), hidden: Context.empty() }) }
)

/** The services with these keys. */
export const only = (services: Services, keep: (key: string) => boolean): Services => {
  const kept = new Map<string, unknown>()
  for (const [key, service] of services.mapUnsafe) if (keep(key)) kept.set(key, service)
  return Context.makeUnsafe(kept)
}

/** The services that stay as they were built, whatever a caller has under the same keys. */
const pinned = (services: Services) =>
  only(services, (key) => !CALLER_KEYS.has(key) && !key.startsWith(STAGE_PREFIX) && key !== Entered.key)

/** The services around a Layer as it is built, less those that belong to the building itself. */
export const captured: Effect.Effect<Services> = Effect.map(
  Effect.context(),
  Context.omit(Scope.Scope, Tracer.ParentSpan, Layer.CurrentMemoMap)
)

/** Takes out the running plugin's own services. A span or a service that its middleware put around `next` stays. */
export const leave: Enter = (context) => {
  const entered = Context.getOrUndefined(context, Entered)
  if (entered === undefined) return context
  const [services, outer] = [new Map(context.mapUnsafe), entered.outer.mapUnsafe]
  for (const [key, service] of entered.own.mapUnsafe) {
    if (services.get(key) !== service) continue
    if (outer.has(key)) services.set(key, outer.get(key))
    else services.delete(key)
  }
  services.delete(Entered.key)
  return Context.makeUnsafe(services)
}

/**
 * Leaves whichever plugin called, and lays `services` over what is left. The `perTurn` keys come from the turn's caller,
 * and `defaults` stand in for whatever the caller lacks.
 */
export const enter = (services: Services, perTurn: ReadonlyArray<string> = [], defaults = Context.empty()): Enter =>
  services.mapUnsafe.size + perTurn.length + defaults.mapUnsafe.size === 0
    ? leave
    : (caller) => {
        const outer = leave(caller)
        const fromCaller = () => only(Context.get(outer, TurnCaller).all, (key) => perTurn.includes(key))
        const own = perTurn.length === 0 ? services : Context.merge(services, fromCaller())
        return Context.add(Context.merge(Context.merge(defaults, outer), own), Entered, { own, outer })
      }

/** For code that is made now and run later, such as a channel: it will see the services that are here now. */
export const captureScope: Effect.Effect<Enter> = Effect.map(captured, (here) => {
  const own = Context.getOrUndefined(here, Entered)?.own ?? Context.empty()
  return enter(Context.merge(pinned(here), own), [], here)
})

/** Makes the context of a runtime's turns. The host's services win over a caller's, and `fixed` ones over both. */
export const turnScope = (host: Services) => {
  const kept = pinned(host)
  return (caller: Services, ...fixed: Array<Services>): Services => {
    const all = leave(caller)
    const hidden = only(all, (key) => kept.mapUnsafe.has(key) && kept.mapUnsafe.get(key) !== all.mapUnsafe.get(key))
    return Context.mergeAll(host, all, kept, Context.make(TurnCaller, { all, hidden }), ...fixed)
  }
}

/** The caller of a turn that has `given` in place of the services of the code that starts it. */
export const withServices = (starter: Services, given: Services): Services =>
  Context.merge(
    only(leave(starter), (key) => CALLER_KEYS.has(key)),
    given
  )

/** What a child inherits: the services of its root's caller, and none that its parent's plugins or stages added. */
export const inherited = (context: Services): Services => pinned(Context.get(context, TurnCaller).all)

/** For a tool's handler. A Tool's dependencies are the caller's to give, and nothing says at run time which they are. */
export const preferringCaller: Enter = (context) => Context.merge(context, Context.get(context, TurnCaller).hidden)

/** For a Layer that a runtime builds during a turn, such as that of `restore`. */
export const builtWith = (host: Services, exported: Services): Services => Context.merge(pinned(host), exported)
