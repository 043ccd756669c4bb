import * as Command from "effect/cli/Command"
import { serviceFlags, text, toggle } from "../flags.ts"
import { lazily } from "./lazily.ts"

const flags = {
  port: text("port", "N", "The port to listen on (default: any that is free)"),
  namespace: text("namespace", "NAME", "Whose sessions to show, in a program's store (default: the workspace's)"),
  readOnly: toggle("read-only", "Only look: start no agent, and take no message or answer"),
  ...serviceFlags
}

export const inspect = Command.make("inspect", flags, (flags) =>
  lazily(
    () => import("../gateway/inspect.ts"),
    ({ inspect }) => inspect(flags)
  )
).pipe(
  Command.withDescription("Serve a page that shows each session's turns, requests, verdicts and plugins."),
  Command.withExamples([
    { command: "capstan inspect", description: "Print a link to this workspace's sessions" },
    { command: "capstan inspect --store sqlite:tapes.db --read-only", description: "Look into another store" }
  ])
)
