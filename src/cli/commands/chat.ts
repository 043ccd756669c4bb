import * as Command from "effect/cli/Command"
import { turnFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

export const chat = Command.make("chat", turnFlags, (flags) =>
  lazily(
    () => import("../chat/chat.ts"),
    ({ chat }) => chat(flags)
  )
).pipe(
  Command.withDescription("Talk with the agent. In a pipe, each line is a message."),
  Command.withExamples([
    { command: "capstan chat", description: "Start a session in the current directory" },
    { command: "capstan chat --session notes", description: "Go on with one" },
    { command: "capstan chat < questions.txt > answers.txt", description: "Take one turn for each line" }
  ])
)
