import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Struct from "effect/Struct"
import { text, toggle, turnFlags, workspace } from "../flags.ts"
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

const addFlags = {
  words: Argument.String("SERVER").pipe(
    Argument.withDescription("JSON, a file of it, NAME URL, or NAME -- COMMAND (default: JSON on standard input)"),
    Argument.variadic()
  ),
  force: toggle("force", "Replace a server that has the same name"),
  workspace
}

const add = Command.make("add", addFlags, (input) =>
  lazily(
    () => import("../mcp/add.ts"),
    ({ add }) => add(input)
  )
).pipe(
  Command.withDescription("Add MCP servers to config.toml, from the JSON that their READMEs give."),
  Command.withExamples([
    { command: "capstan mcp add servers.json", description: 'Each server under "mcpServers" in a file' },
    { command: "capstan mcp add tickets https://tickets.example.com/mcp", description: "A server at an address" },
    { command: "capstan mcp add notes -- npx -y notes-server", description: "A server that is a program" }
  ])
)

const target = { server: Argument.String("SERVER").pipe(Argument.withDescription("Its name, or its URL")), workspace }

const loginFlags = {
  ...target,
  scope: text("scope", "SCOPES", "What to ask for besides the server's default, with spaces between"),
  clientId: text("client-id", "ID", "A client that you registered. Put any secret in CAPSTAN_MCP_CLIENT_SECRET"),
  port: text("port", "PORT", "The browser returns to http://127.0.0.1:PORT/callback (default: a free port)")
}

const login = Command.make("login", loginFlags, (input) =>
  lazily(
    () => import("../mcp/login.ts"),
    ({ logIn }) => logIn(input)
  )
).pipe(
  Command.withDescription("Log in to an MCP server with OAuth, in a browser."),
  Command.withExamples([{ command: "capstan mcp login tickets", description: "The login is kept, and refreshed" }])
)

const logout = Command.make("logout", target, (input) =>
  lazily(
    () => import("../mcp/login.ts"),
    ({ logOut }) => logOut(input)
  )
).pipe(
  Command.withDescription("Delete the login to an MCP server, and ask the server to revoke it."),
  Command.withExamples([{ command: "capstan mcp logout tickets", description: "The server stays in the config" }])
)

export const mcp = Command.make("mcp").pipe(
  Command.withDescription("Add MCP servers, log in to them, or offer the agent as one."),
  Command.withExamples([{ command: "capstan mcp serve", description: "Serve on standard input and output" }]),
  Command.withSubcommands([add, login, logout, serve])
)
