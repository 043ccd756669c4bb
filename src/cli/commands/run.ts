import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { turnFlags } from "../flags.ts"

const message = Argument.String("MESSAGE").pipe(
  Argument.withDescription("What to say, in quotes (default: standard input)"),
  Argument.withDefault(undefined)
)

export const run = Command.make("run", { message, flags: turnFlags }, ({ flags, message }) =>
  Effect.flatMap(
    Effect.promise(() => import("../runTurn.ts")),
    ({ runTurn }) => runTurn(message, flags)
  )
).pipe(
  Command.withDescription("Send one message to the agent, and print its answer."),
  Command.withExamples([
    { command: 'capstan run "What does this project do?"', description: "Ask about the current directory" },
    { command: 'capstan run --session notes "And who wrote it?"', description: "Continue a session" },
    {
      command: "git diff | capstan run --model openai:qwen3 --base-url http://localhost:8080/v1",
      description: "Send standard input to a local server"
    }
  ])
)
