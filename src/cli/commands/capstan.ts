import * as Command from "effect/cli/Command"
import { answer, approvals, approve, deny, resume, waiting } from "./approvals.ts"
import { chat } from "./chat.ts"
import { evaluate } from "./eval.ts"
import { gateway } from "./gateway.ts"
import { inspect } from "./inspect.ts"
import { mcp } from "./mcp.ts"
import type { stockNames } from "./names.ts"
import { plugins } from "./plugins.ts"
import { preflight } from "./preflight.ts"
import { run } from "./run.ts"
import { schedule } from "./schedule.ts"
import { doctor, onboard } from "./setUp.ts"
import { tape } from "./tape.ts"
import { worker } from "./worker.ts"

const stock = [
  run,
  chat,
  resume,
  approvals,
  approve,
  deny,
  answer,
  tape,
  plugins,
  mcp,
  gateway,
  worker,
  inspect,
  onboard,
  doctor
] as const satisfies ReadonlyArray<{ readonly name: (typeof stockNames)[number] }>

/** The first release left these names free, so a plugin's command may take the place of one. */
export const later = [preflight, evaluate, schedule, waiting]

/** A plugin's command, once it has its services. */
export type PluginCommand = Command.Command<string, never, unknown, unknown, Command.Environment>

/** The root command. */
export const capstan = (commands: ReadonlyArray<PluginCommand>) =>
  Command.make("capstan").pipe(
    Command.withDescription("Run an agent, manage its plugins, and work with the tapes of its sessions."),
    Command.withExamples([
      { command: "capstan run --model demo:echo hello", description: "Try it offline, with a scripted model" },
      { command: "capstan onboard", description: "Set up a real model" },
      { command: "capstan run --help", description: "See a command's flags" },
      { command: "source <(capstan --completions bash)", description: "Have Tab complete commands and flags" }
    ]),
    Command.withSubcommands([
      ...stock,
      ...later.filter((own) => !commands.some(({ name }) => name === own.name)),
      { group: "FROM PLUGINS", commands }
    ])
  )
