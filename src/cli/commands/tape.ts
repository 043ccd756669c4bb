import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { tapeFlags } from "../flags.ts"

const session = Argument.String("SESSION").pipe(Argument.withDescription("The session's id"))

const show = Command.make("show", { session, flags: tapeFlags }, ({ flags, session }) =>
  Effect.flatMap(
    Effect.promise(() => import("../showTape.ts")),
    ({ showTape }) => showTape(session, flags)
  )
).pipe(
  Command.withDescription("Print every entry of a session's tape."),
  Command.withExamples([
    { command: "capstan tape show notes", description: "Read a session of this workspace" },
    { command: "capstan tape show notes --json | jq .kind", description: "Get the entries as they are stored" }
  ])
)

export const tape = Command.make("tape").pipe(
  Command.withDescription("Read the record of a session."),
  Command.withExamples([{ command: "capstan tape show notes", description: "Print the session named notes" }]),
  Command.withSubcommands([show])
)
