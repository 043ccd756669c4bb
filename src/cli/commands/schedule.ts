import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import { tapeFlags, text } from "../flags.ts"
import { lazily } from "./lazily.ts"

const work = () => import("../schedule.ts")

const flags = { ...tapeFlags, session: text("session", "ID", "The session (default: any of the workspace)") }

const name = Argument.String("NAME").pipe(Argument.withDescription("The timer's name"))

const list = Command.make("list", flags, (flags) => lazily(work, ({ list }) => list(flags))).pipe(
  Command.withDescription("List the schedules and the messages for later, the next first."),
  Command.withExamples([{ command: "capstan schedule list --json", description: "Get them as data" }])
)

const addInput = {
  name,
  given: {
    message: Argument.String("MESSAGE").pipe(Argument.withDescription("What the agent is sent")),
    cron: text("cron", "EXPRESSION", "When it fires: minute, hour, day, month and weekday"),
    at: text("at", "TIME", "When it fires once, such as 2030-01-31T09:00:00Z"),
    zone: text("zone", "ZONE", "The time zone of --cron (default: this machine's)"),
    missed: Flag.Literals("missed", ["once", "skip"]).pipe(
      Flag.withMetavar("once|skip"),
      Flag.withDescription("What becomes of firings that are missed while nothing runs (default: once)"),
      Flag.withDefault(undefined)
    ),
    channel: text("channel", "NAME", "The channel that the reply goes to (default: none, so it is only on the tape)"),
    chat: text("chat", "ID", "The chat on that channel")
  },
  flags: { ...tapeFlags, session: text("session", "ID", "The session (default: that of the chat, else NAME)") }
}

const add = Command.make("add", addInput, ({ name, given, flags }) =>
  lazily(work, ({ add }) => add(name, given, flags))
).pipe(
  Command.withDescription("Have a message sent to the agent on a schedule, or once."),
  Command.withExamples([
    { command: 'capstan schedule add news "What is new?" --cron "0 8 * * 1-5"', description: "Each weekday at 8" }
  ])
)

const remove = Command.make("remove", { name, flags }, ({ name, flags }) =>
  lazily(work, ({ remove }) => remove(name, flags))
).pipe(
  Command.withDescription("Remove a schedule or a message for later."),
  Command.withExamples([{ command: "capstan schedule remove news", description: "It fires no more" }])
)

export const schedule = Command.make("schedule").pipe(
  Command.withDescription("Manage schedules and messages for later."),
  Command.withExamples([{ command: "capstan schedule list", description: "See what is set" }]),
  Command.withSubcommands([list, add, remove])
)
