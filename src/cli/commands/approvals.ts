import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import { tapeFlags, text, turnFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

const resuming = () => import("../turn/resume.ts")

const flags = { ...turnFlags, session: text("session", "ID", "The session (default: any of the workspace)") }

const id = Argument.String("ID").pipe(Argument.withDescription("The id of the call that waits"))

export const approve = Command.make("approve", { id, flags }, ({ flags, id }) =>
  lazily(resuming, ({ answer }) => answer(id, { approved: true }, flags))
).pipe(
  Command.withDescription("Approve a call that waits, and carry on its turn."),
  Command.withExamples([
    { command: "capstan approve Xk3f9a1c0 --plugin ./orders", description: "Give it the flags that the run had" }
  ])
)

const reason = text("reason", "TEXT", "What the model is told")

export const deny = Command.make("deny", { id, reason, flags }, ({ flags, id, reason }) =>
  lazily(resuming, ({ answer }) => answer(id, { approved: false, reason }, flags))
).pipe(
  Command.withDescription("Deny a call that waits, and carry on its turn."),
  Command.withExamples([{ command: 'capstan deny Xk3f9a1c0 --reason "Ask Ada first"', description: "Say why" }])
)

const reply = Argument.String("REPLY").pipe(Argument.withDescription("What the model is told"))

export const answer = Command.make("answer", { id, reply, flags }, ({ flags, id, reply }) =>
  lazily(resuming, ({ answer }) => answer(id, { approved: true, reply }, flags))
).pipe(
  Command.withDescription("Reply to a question that waits, and carry on its turn."),
  Command.withExamples([{ command: 'capstan answer Xk3f9a1c0 "The blue one"', description: "Reply in words" }])
)

export const approvals = Command.make("approvals", flags, (flags) =>
  lazily(
    () => import("../tape/approvals.ts"),
    ({ listApprovals }) => listApprovals(flags)
  )
).pipe(
  Command.withDescription("List the calls that wait for a person."),
  Command.withExamples([{ command: "capstan approvals --json | jq -r .id", description: "Get their ids" }])
)

export const waiting = Command.make("waiting", { ...tapeFlags, session: flags.session }, (flags) =>
  lazily(
    () => import("../tape/approvals.ts"),
    ({ listAllWaiting }) => listAllWaiting(flags)
  )
).pipe(
  Command.withDescription("List everything that waits: for a person, an event, a time, a child or a retry."),
  Command.withExamples([{ command: "capstan waiting --json", description: "Get it as data" }])
)

const resumeInput = {
  session: Argument.String("SESSION").pipe(
    Argument.withDescription("The session's id"),
    Argument.withDefault(undefined)
  ),
  flags: { ...turnFlags, session: text("session", "ID", "Another way to give SESSION") }
}

export const resume = Command.make("resume", resumeInput, ({ flags, session }) =>
  lazily(resuming, ({ resume }) => resume(session, flags))
).pipe(
  Command.withDescription("Carry on a session's last turn, with no new message."),
  Command.withExamples([{ command: "capstan resume notes", description: "Finish a turn that was killed or failed" }])
)
