/** Adds `/review PATH` to `capstan chat`. Text is shown to the user, and a `prompt` goes to the agent. */
import { Plugin } from "effect-capstan"

export default Plugin.make("review").slashCommand(
  "review",
  ({ argument }) =>
    argument === ""
      ? "Name a file, as in /review src/main.ts"
      : { prompt: `Review ${argument}. List its bugs, the worst first, and change nothing.` },
  { description: "Have a file reviewed" }
)
