/** A hash of what makes an agent the agent that it is: its prompt, tools, children and policy. */
import { createHash } from "node:crypto"
import type * as Agent from "../agent/Agent.ts"
import type { Mounted } from "../agent/Mounted.ts"
import { idOf } from "../plugin/Contribution.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import { scopeOf } from "../plugin/Surface.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { type Acquired, on } from "./Acquired.ts"
import { namesOf } from "./activation.ts"

const describeChild = (child: Agent.Any) => [child.name, child.system ?? "", [...namesOf(child)].sort()]

/** Code cannot be hashed, so a policy, and any other function, counts by its contribution's name. */
export const identityOf = (
  set: PluginSet,
  { fragments, specs, rights }: Pick<Mounted, "fragments" | "specs" | "rights">,
  active: ReadonlyArray<Acquired>
): string => {
  const resolved = new Set([surfaces.tool, surfaces.controlTool, surfaces.promptFragment].map(({ name }) => name))
  const byName = active
    .map(({ contribution }) => contribution)
    .filter((each) => scopeOf(set.surfaceOf(each), each) === "identity" && !resolved.has(each.surface))
  const children = on(surfaces.agent, active).map(({ value }) => describeChild(value))
  const whole = JSON.stringify([fragments, specs, children, byName.map(idOf), ...rights])
  return createHash("sha256").update(whole).digest("hex").slice(0, 16)
}
