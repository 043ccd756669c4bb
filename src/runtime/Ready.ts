import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Agent from "../agent/Agent.ts"
import type { MountedAgent } from "../agent/MountedAgent.ts"
import { NotFound } from "../core/Errors.ts"
import type { InboundOptions } from "../stage/AgentRuntime.ts"
import type { ChooseModel } from "../stage/Model.ts"
import type { Owned } from "../stage/Owner.ts"
import type { Services } from "../stage/pluginScope.ts"
import type { Acquired } from "./Acquired.ts"
import { isDefault } from "./activation.ts"
import type { ForSession } from "./packs.ts"

/** An agent that is ready for turns. */
export interface Ready {
  readonly definition: Agent.Any
  /** It was given to the runtime. One that is only a child gets no inbound that names it. */
  readonly takesInbound: boolean
  readonly active: ReadonlyArray<Acquired>
  readonly mounted: MountedAgent
  /** Gives a turn a model in place of the agent's own. */
  readonly chooseModel: Owned<ChooseModel> | undefined
  readonly forSession: ForSession
  /** What its turns have in context: its stages, its model and how that is retried. */
  readonly services: Services
  /** Whether a plugin or the host does anything with its outbounds. */
  readonly dispatches: boolean
  /** The services that its caller must provide, with the plugin that asks for each. */
  readonly perTurn: ReadonlyArray<{ readonly key: string; readonly plugin: string }>
}

/** The agent that is wanted, by value or by name, or else the first. */
export const pickAgent = (agents: ReadonlyArray<Ready>, wanted: InboundOptions["agent"], mayBeChild: boolean) => {
  const named = agents.filter(({ takesInbound }) => takesInbound || mayBeChild)
  const found =
    agents.find(({ definition }) => wanted === undefined || wanted === definition) ??
    named.find(({ definition }) => wanted === definition.name)
  if (found !== undefined) return Effect.succeed(found)
  const names = named
    .map(
      ({ definition }) =>
        `"${definition.name}"${isDefault(definition) ? ", the agent that it makes when it is given none" : ""}`
    )
    .join(", ")
  const message = Predicate.isString(wanted)
    ? `There is no agent named "${wanted}". This runtime has ${names}.`
    : `This agent "${wanted?.name}" was not given to Capstan.layer, which has ${names}. Add it to "agents".`
  return Effect.fail(new NotFound({ message }))
}
