import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import { conversationFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

const message = Argument.String("MESSAGE").pipe(
  Argument.withDescription("A first message, in quotes"),
  Argument.withDefault(undefined)
)

export const chat = Command.make("chat", { message, flags: conversationFlags }, ({ flags, message }) =>
  lazily(
    () => import("../chat/chat.ts"),
    ({ chat }) => chat(flags, message)
  )
).pipe(
  Command.withDescription("Talk with the agent. In a pipe, each line is a message."),
  Command.withExamples([
    { command: "capstan chat", description: "Start a session in the current directory" },
    { command: 'capstan chat "Explain @src/main.ts"', description: "Start with a message" },
    { command: "capstan chat --continue", description: "Go on with the latest" },
    { command: "capstan chat --session notes", description: "Go on with one" },
    { command: "capstan chat < questions.txt > answers.txt", description: "Take one turn for each line" }
  ])
)
