/** A surface is a named kind of contribution. The loader reads these descriptions, and knows no surface itself. */
import type { Contribution } from "./Contribution.ts"

/**
 * Where a contribution is in force: `identity` and `wiring` for the agents that activate its plugin, `process` for
 * every agent, `host` once loaded, and `listing` when the host picks it.
 */
export type SurfaceScope = "identity" | "wiring" | "process" | "host" | "listing"

/** A surface whose contributions have values of type `A`. */
export interface Surface<out A = unknown> {
  readonly name: string
  readonly scope: SurfaceScope | ((contribution: Contribution) => SurfaceScope)
  /** What a contribution lays claim to, in words. Two that share a claim collide. The default is nothing. */
  readonly claims?: (contribution: Contribution) => ReadonlyArray<string>
  /** Claims collide only where one agent has both. */
  readonly claimsPerAgent?: boolean
  /** Whether a value belongs here. */
  readonly is: (value: unknown) => value is A
  /** What belongs here, for the error when something does not: `"a function"`. */
  readonly expects: string
}

export const scopeOf = (surface: Surface, contribution: Contribution): SurfaceScope =>
  typeof surface.scope === "string" ? surface.scope : surface.scope(contribution)

/** Whether a contribution is in force only where its plugin is activated. */
export const followsActivation = (surface: Surface, contribution: Contribution): boolean =>
  ["identity", "wiring"].includes(scopeOf(surface, contribution))
