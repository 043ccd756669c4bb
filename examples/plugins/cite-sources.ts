/** Adds to the system prompt, and leaves the user's words alone. The hook is asked once a turn. */
import { Plugin } from "effect-capstan"

export default Plugin.make("cite-sources").systemPrompt("cite", () => "Name the file behind each claim that you make.")
