import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import { pluginFlags, toggle, workspace } from "../flags.ts"
import { lazily } from "./lazily.ts"

const path = (description: string) =>
  Argument.String("PATH").pipe(Argument.withDescription(description), Argument.withDefault(undefined))

const list = Command.make("list", pluginFlags, (flags) =>
  lazily(
    () => import("../plugins/list.ts"),
    ({ listPlugins }) => listPlugins(flags)
  )
).pipe(
  Command.withDescription("List the loaded plugins, and what each contributes."),
  Command.withExamples([
    { command: "capstan plugins list --plugin ./downloaded", description: "Read a manifest, and run none of its code" }
  ])
)

const explain = Command.make("explain", pluginFlags, (flags) =>
  lazily(
    () => import("../plugins/explain.ts"),
    ({ explainPlugins }) => explainPlugins(flags)
  )
).pipe(
  Command.withDescription("Show what runs in each stage of a turn, in order, and whose it is."),
  Command.withExamples([
    { command: "capstan plugins explain --plugin audit", description: "With one more plugin active" }
  ])
)

const checkFlags = { path: path("The plugin's folder (default .)"), write: toggle("write", "Mend the manifest") }

const check = Command.make("check", checkFlags, ({ path = ".", write = false }) =>
  lazily(
    () => import("../plugins/check.ts"),
    ({ checkPlugin }) => checkPlugin(path, write)
  )
).pipe(
  Command.withDescription("Compare a plugin's manifest with its code, which this imports."),
  Command.withExamples([
    { command: "capstan plugins check --write", description: "Write the manifest from the builder" }
  ])
)

const name = Argument.String("NAME").pipe(Argument.withDescription("The plugin's name, and its new folder's"))

const create = Command.make("new", { name }, ({ name }) =>
  lazily(
    () => import("../plugins/create.ts"),
    ({ createPlugin }) => createPlugin(name)
  )
).pipe(
  Command.withDescription("Start a plugin package, with a manifest and a test."),
  Command.withExamples([{ command: "capstan plugins new orders", description: "Make the folder ./orders" }])
)

const folder = { path: path("A workspace, or a folder of plugins (default: the workspace)"), workspace }

const trust = Command.make("trust", { ...folder, list: toggle("list", "Only print what is trusted") }, (input) =>
  lazily(
    () => import("../plugins/trust.ts"),
    ({ grant, listTrusted }) => (input.list ? listTrusted : grant(input))
  )
).pipe(
  Command.withDescription("Let a workspace's plugins, config.toml and .mcp.json be used. They can run code as you."),
  Command.withExamples([
    { command: "capstan plugins trust", description: "Trust the current directory" },
    { command: "capstan plugins trust --list", description: "See what is trusted" }
  ])
)

const untrust = Command.make("untrust", folder, (input) =>
  lazily(
    () => import("../plugins/trust.ts"),
    ({ revoke }) => revoke(input)
  )
).pipe(
  Command.withDescription("Withdraw that trust."),
  Command.withExamples([
    { command: "capstan plugins untrust ~/old-project", description: "It need not exist any more" }
  ])
)

export const plugins = Command.make("plugins").pipe(
  Command.withDescription("See, write and trust plugins."),
  Command.withExamples([{ command: "capstan plugins list", description: "See what is loaded" }]),
  Command.withSubcommands([list, explain, check, create, trust, untrust])
)
