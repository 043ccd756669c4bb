import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import { conversationFlags, repeatable, text } from "../flags.ts"
import { lazily } from "./lazily.ts"

const message = Argument.String("MESSAGE").pipe(
  Argument.withDescription("What to say, in quotes (default: standard input)"),
  Argument.withDefault(undefined)
)

const dash = Argument.String("-").pipe(
  Argument.withDescription("Add standard input to the message"),
  Argument.withDefault(undefined)
)

const files = repeatable("file", "PATH", "A text file, image or PDF to attach")

const key = text("key", "KEY", "An idempotency key: however often it is sent, there is one turn")

export const run = Command.make(
  "run",
  { message, dash, files, key, flags: conversationFlags },
  ({ flags, key, ...given }) =>
    lazily(
      () => import("../turn/run.ts"),
      ({ run }) => run(given, key, flags)
    )
).pipe(
  Command.withDescription("Send one message to the agent, and print its answer."),
  Command.withExamples([
    { command: 'capstan run "What does this project do?"', description: "Ask about the current directory" },
    { command: 'capstan run --session notes "And who wrote it?"', description: "Continue a session" },
    {
      command: 'capstan run --continue --file shot.png "And this?"',
      description: "Go on with the latest, with a file"
    },
    { command: 'git diff | capstan run "Review this" -', description: "Add standard input to the message" },
    {
      command: "git diff | capstan run --model openai:qwen3 --base-url http://localhost:8080/v1",
      description: "Send standard input to a local server"
    }
  ])
)
