/** The one composer. `wrap`, `around`, each named hook and the runtime's own middleware are all links in its chain. */
import type * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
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

export type StageKey<Name extends string> = `${typeof PREFIX}${Name}`

const PREFIX = STAGE_PREFIX

/** The service key of the stage with this name. */
export const keyOfStage = (name: string): string => PREFIX + name

/** The name of the stage with this service key, if it is a stage's. */
export const nameOfKey = (key: string): string | undefined =>
  key.startsWith(PREFIX) ? key.slice(PREFIX.length) : undefined

/** One piece of middleware on a stage from `I` to `Work`, which is an Effect or a Stream. */
export interface Link<I = unknown, Work = unknown> {
  /** The contribution that it came from, if a plugin made it. It runs in that plugin's scope. */
  readonly owner?: Owner | undefined
  /** The scope of a link that has no owner. */
  readonly enter?: Enter | undefined
  /** An after-hook, which fires even when a hook outside it has stopped the chain. */
  readonly isAfter?: boolean
  /** `stop(input, outcome)` skips everything inside but the after-hooks, and gives that outcome. */
  run(input: I, next: (input: I) => Work, stop: (input: I, outcome: Work) => Work, services: Services): Work
}

type Blame = (cause: Cause.Cause<unknown>) => Cause.Cause<unknown>

/** Starts some work lazily, runs it in the context that `enter` gives, and passes its failure through `blame`. */
type Boundary = (start: (services: Services) => unknown, enter: Enter, blame: Blame) => unknown

export const asEffect = (work: unknown) =>
  // The stage's own type says what the Effect gives.
  Effect.isEffect(work) ? (work as Effect.Effect<unknown>) : Effect.die(new TypeError("it must return an Effect"))

export const asStream = (work: unknown) =>
  Stream.isStream(work) ? (work as Stream.Stream<unknown>) : Stream.die(new TypeError("it must return a Stream"))

const effectBoundary: Boundary = (start, enter, blame) =>
  Effect.contextWith((services: Services) => asEffect(start(services))).pipe(
    Effect.updateContext(enter),
    Effect.catchCause((cause) => Effect.failCause(blame(cause)))
  )

// `Stream.updateContext` can only add services, and `enter` also takes some away.
const streamBoundary: Boundary = (start, enter, blame) =>
  Stream.fromChannel(
    Channel.fromTransform((_upstream, scope) => {
      const within = <A, E>(step: Effect.Effect<A, E>) =>
        Effect.catchCause(Effect.updateContext(step, enter), (cause) =>
          Effect.failCause(Pull.isDoneCause(cause) ? cause : blame(cause))
        )
      const open = Effect.contextWith((services: Services) =>
        Channel.toPullScoped(Stream.toChannel(asStream(start(services))), scope)
      )
      return Effect.map(within(open), within)
    })
  )

/** Puts links around `base`, the first outermost. `provider` is the plugin that `base` came from, if any did. */
export const compose = (stage: AnyStage, base: Run, links: ReadonlyArray<Link>, provider?: Owner): Run => {
  const boundary = stage["~stage"].isStream ? streamBoundary : effectBoundary
  const blaming = (owner = provider) => ((cause) => blame(cause, stage.stageName, owner)) satisfies Blame
  const centre: Run = (input) => boundary(() => base(input), provider?.enter ?? leave, blaming())
  return links.reduceRight<Run>((next, link, index) => {
    const afterHooks = links.slice(index + 1).filter((later) => later.isAfter)
    const stop = (input: unknown, outcome: unknown) => compose(stage, () => outcome, afterHooks)(input)
    const [enter, blamed] = [link.owner?.enter ?? link.enter ?? leave, blaming(link.owner)]
    return (input) => boundary((services) => link.run(input, next, stop, services), enter, blamed)
  }, centre)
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
