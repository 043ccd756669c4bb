/** A surface is a named kind of contribution. The loader reads these descriptions, and knows no surface itself. */
import type * as Schema from "effect/Schema"
import type { Contribution } from "./Contribution.ts"

/**
 * Where a contribution is in force: `identity` and `wiring` for the agents that activate its plugin, `process` for
 * every agent, `host` once loaded, and `listing` when the host picks it.
 */
export type SurfaceScope = "identity" | "wiring" | "process" | "host" | "listing"

/** A contribution as it is declared. */
export type Declared = Omit<Contribution, "acquire">

/**
 * A kind of contribution, such as tools or guards, whose values have the type `A`. Make your own with `makeSurface`.
 */
export interface Surface<out A = unknown> {
  readonly name: string
  /** Where this surface's contributions are in force. */
  readonly scope: SurfaceScope | ((contribution: Declared) => SurfaceScope)
  /** What a contribution lays claim to, in words. Two that share a claim collide. The default is nothing. */
  readonly claims?: (contribution: Declared) => ReadonlyArray<string>
  /** @internal Claims collide only where one agent has both. */
  readonly claimsPerAgent?: boolean
  /** The options that a contribution has beside its name and priority. In a manifest they are further keys. */
  readonly options?: Readonly<Record<string, Schema.Codec<unknown, unknown>>>
  /** The value of a manifest's contribution with no `ref`, given the manifest's folder. `undefined` needs a `ref`. */
  readonly withoutRef?: (contribution: Declared, folder: string) => unknown
  /** @internal Turns a shorthand into a value. It may throw, saying what is wrong. */
  readonly adopt?: (value: unknown, contribution: Declared) => unknown
  /** Whether a value belongs on this surface. An Effect that does not belong is run, to acquire a value that does. */
  readonly is: (value: unknown) => value is A
  /** Describes the values that belong here, such as `"a function"`, for the error about one that does not. */
  readonly expects: string
}

/**
 * Defines a surface, which is a new kind of contribution. Give it to `Capstan.layer` or `loadPlugins`, in `surfaces`.
 */
export const makeSurface = <A>(surface: Surface<A>): Surface<A> => surface

export const scopeOf = (surface: Surface, contribution: Declared): SurfaceScope =>
  typeof surface.scope === "string" ? surface.scope : surface.scope(contribution)
