/** The smallest plugin: one file, with one fragment for the agents that activate it. */
import { Plugin } from "effect-capstan"

export default Plugin.make("brevity", { requiresCapstan: ">=0.1" }).promptFragment(
  "brevity",
  "Keep each answer under fifty words."
)
