/** A guard. Once this plugin is loaded it judges every agent's calls, whether or not the agent activates it. */
import { Plugin, Verdict } from "effect-capstan"

export default Plugin.make("block-shell").guard(
  "no-shell",
  ({ name }) => (name.startsWith("shell.") ? Verdict.deny("This host runs no shell commands.") : Verdict.allow),
  { priority: 25 }
)
