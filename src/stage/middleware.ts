/** The one composer. `wrap`, `around`, each named hook and the runtime's own middleware are all links in its chain. */
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import { blame, type Owner } from "./Owner.ts"
import { type Enter, leave, type Services, STAGE_PREFIX } from "./pluginScope.ts"

/** A stage's function, with its types erased. */
export type Run = (input: unknown) => unknown

/** What the runtime knows of any stage. */
export interface AnyStage {
  readonly key: string
  readonly stageName: string
  readonly "~stage": { readonly isStream: boolean; readonly byDefault: Run }
}

export type StageKey<Name extends string> = `${typeof STAGE_PREFIX}${Name}`

/** The service key of the stage with this name. */
export const keyOfStage = (name: string): string => STAGE_PREFIX + name

/** The name of the stage with this service key, if it is a stage's. */
export const nameOfKey = (key: string): string | undefined =>
  key.startsWith(STAGE_PREFIX) ? key.slice(STAGE_PREFIX.length) : undefined

/** One piece of middleware on a stage from `I` to `Work`, which is an Effect or a Stream. */
export interface Link<I = unknown, Work = unknown> {
  /** The contribution that it came from, if a plugin made it. It runs in that plugin's scope. */
  readonly owner?: Owner | undefined
  /** The scope of a `wrap`. The runtime's own links have neither an owner nor a scope. */
  readonly enter?: Enter | undefined
  /** An after-hook, which fires even when a hook outside it has stopped the chain. */
  readonly isAfter?: boolean
  /** `stop(input, outcome)` skips everything inside but the after-hooks, and gives that outcome. */
  run(input: I, next: (input: I) => Work, stop: (input: I, outcome: Work) => Work, services: Services): Work
}

export const asEffect = (work: unknown) =>
  // The stage's own type says what the Effect gives.
  Effect.isEffect(work) ? (work as Effect.Effect<unknown>) : Effect.die(new TypeError("it must return an Effect"))

export const asStream = (work: unknown) =>
  Stream.isStream(work) ? (work as Stream.Stream<unknown>) : Stream.die(new TypeError("it must return a Stream"))

/** Runs each step of some work, which for a Stream is its opening and each pull. */
type Within = <A, E>(step: Effect.Effect<A, E>) => Effect.Effect<A, unknown>

/** Makes a Stream of the context as it opens. `Stream.unwrap` would wait for the first pull, and costs more. */
export const streamWith = <A, E, R>(start: (services: Services) => Stream.Stream<A, E, R>) =>
  Stream.fromChannel(
    Channel.fromTransform((upstream, scope) =>
      Effect.contextWith((services: Services) =>
        Channel.toTransform(Stream.toChannel(start(services)))(upstream, scope)
      )
    )
  )

/** Starts some work when it is run, and shows it the context. */
export const suspend = (
  { "~stage": { isStream } }: AnyStage,
  start: (services: Services) => unknown,
  within?: Within
) => {
  if (!isStream) return (within ?? identity)(Effect.contextWith((services: Services) => asEffect(start(services))))
  const stream = streamWith((services) => asStream(start(services)))
  // `Stream.updateContext` can only add services, and a plugin's scope also takes some away.
  return within === undefined
    ? stream
    : Stream.fromChannel(
        Channel.fromTransform((_upstream, scope) =>
          Effect.map(within(Channel.toPullScoped(Stream.toChannel(stream), scope)), within)
        )
      )
}

/** Puts links around `base`, the first outermost. `provider` is the plugin that `base` came from, if any did. */
export const compose = (stage: AnyStage, base: Run, links: ReadonlyArray<Link>, provider?: Owner): Run => {
  const inScope =
    (enter: Enter, owner: Owner | undefined): Within =>
    (step) =>
      Effect.catchCause(Effect.updateContext(step, enter), (cause) =>
        Effect.failCause<unknown>(
          stage["~stage"].isStream && Pull.isDoneCause(cause) ? cause : blame(cause, stage.stageName, owner)
        )
      )
  const atCentre = inScope(provider?.enter ?? leave, provider)
  return links.reduceRight<Run>(
    (next, link, index) => {
      const afterHooks = links.slice(index + 1).filter((later) => later.isAfter)
      const stop = (input: unknown, outcome: unknown) => compose(stage, () => outcome, afterHooks)(input)
      const enter = link.owner?.enter ?? link.enter
      const within = enter && inScope(enter, link.owner ?? provider)
      return (input) => suspend(stage, (services) => link.run(input, next, stop, services), within)
    },
    (input) => suspend(stage, () => base(input), atCentre)
  )
}

/** A stage's function, taken apart. */
export interface Chain {
  readonly base: Run
  readonly links: ReadonlyArray<Link>
}

/** The links that `wrap` has put around a function, so that the runtime can compose them with the plugins'. */
export const chainOf = (run: Run & { readonly chain?: Chain }): Chain => run.chain ?? { base: run, links: [] }

/** Puts one more link around a stage's function. */
export const wrapped = (stage: AnyStage, run: Run, link: Link): Run => {
  const { base, links: inner } = chainOf(run)
  const links = [link, ...inner]
  return Object.assign(compose(stage, base, links), { chain: { base, links } })
}
