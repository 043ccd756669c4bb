import * as Command from "effect/cli/Command"
import * as Struct from "effect/Struct"
import { text, turnFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

const flags = {
  ...Struct.omit(turnFlags, ["json"]),
  session: text("session", "ID", "The session of a call that names none (default: a fresh one for each call)")
}

const serve = Command.make("serve", flags, (flags) =>
  lazily(
    () => import("../mcp/serve.ts"),
    ({ serve }) => serve(flags)
  )
).pipe(
  Command.withDescription("Offer the agent as the MCP tool ask, on standard input and output."),
  Command.withExamples([
    { command: "capstan mcp serve --workspace /srv/shop", description: "The command to give to an MCP client" }
  ])
)

export const mcp = Command.make("mcp").pipe(
  Command.withDescription("Offer the agent to MCP clients."),
  Command.withExamples([{ command: "capstan mcp serve", description: "Serve on standard input and output" }]),
  Command.withSubcommands([serve])
)
