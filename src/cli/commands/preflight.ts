import * as Command from "effect/cli/Command"
import { text, turnFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

const which = {
  since: text("since", "TIME", "Only the turns from then on: a time, a date, or an age such as 7d or 12h"),
  until: text("until", "TIME", "Only the turns before then"),
  agent: text("agent", "NAME", "Only this agent's turns"),
  sample: text("sample", "N", "Only this many sessions, the same ones each time"),
  failOn: text(
    "fail-on",
    "KINDS",
    "The kinds of finding that make it exit with 1, such as allowed,resume (default: all)"
  )
}

const flags = { ...turnFlags, session: text("session", "ID", "Only this session") }

export const preflight = Command.make("preflight", { which, flags }, ({ which, flags }) =>
  lazily(
    () => import("../preflight.ts"),
    ({ preflight }) => preflight(which, flags)
  )
).pipe(
  Command.withDescription("Show what today's plugins and config would change in the stored sessions."),
  Command.withExamples([
    { command: "capstan preflight --plugin ./policy.ts --since 7d", description: "Try a new guard on the last week" },
    {
      command: "capstan preflight --fail-on allowed,resume,state --json",
      description: "Stop a deploy that breaks these"
    }
  ])
)
