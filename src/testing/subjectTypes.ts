/** Makes a service that a subject lacks a compile error. */
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Agent from "../agent/Agent.ts"
import type { NeedsOf } from "../agent/Needs.ts"
import type { AnyPlugin } from "../plugin/Contribution.ts"
import type { Provided, Required } from "../runtime/open.ts"
import type { Model } from "../stage/Model.ts"
import type { Law } from "./Law.ts"
import type { None, Subject } from "./simulation/simulation.ts"

/** What a subject needs and its own Layers do not give. */
type Missing<Agents, Plugins, World extends Layer.Any, Services extends Layer.Any, L = never> =
  | Exclude<
      Required<Agents, Plugins, never> | NeedsOf<Agents | Plugins, "perTurn">,
      Model | Layer.Success<World> | Layer.Success<Services> | Provided<Agents | Plugins>
    >
  | Layer.Services<World>
  | Exclude<Layer.Services<Services> | (L extends Law<infer R> ? R : never), Layer.Success<World>>

/** A function of a subject, whose types say what it lacks. */
export type Testing<More extends ReadonlyArray<unknown>, A, E> = <
  Agents extends Agent.Any = never,
  Plugins extends AnyPlugin = never,
  World extends Layer.Any = None,
  Services extends Layer.Any = None,
  L extends Law<unknown> = never,
  Shared extends AnyPlugin = never
>(
  subject: Subject<Agents, Plugins, World, Services, L, Shared>,
  ...more: More
) => Effect.Effect<A, E, Missing<Agents, Plugins | Shared, World, Services, L>>

/** This is where a subject's types are erased. `run` builds its Layers, and `Missing` asks the caller for the rest. */
export const testing = <More extends ReadonlyArray<unknown>, A, E>(
  run: (subject: Subject, ...more: More) => Effect.Effect<A, E>
) => run as unknown as Testing<More, A, E>
