#!/usr/bin/env node
/** The `capstan` command. A command's file only declares it: what it does is imported when it runs. */
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as NodeServices from "@effect/platform-node/NodeServices"
import * as CliConfig from "effect/cli/CliConfig"
import * as CliOutput from "effect/cli/CliOutput"
import * as Command from "effect/cli/Command"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import { createRequire } from "node:module"
import { run } from "./commands/run.ts"
import { tape } from "./commands/tape.ts"
import { disambiguate } from "./flags.ts"
import { presenter, teardown } from "./outcome.ts"
import { claimStreams, logger } from "./terminal.ts"

const capstan = Command.make("capstan").pipe(
  Command.withDescription("Run an agent, and read the tapes of its sessions."),
  Command.withExamples([
    { command: "capstan run --model demo:echo hello", description: "Try it offline, with a scripted model" },
    { command: "capstan run --help", description: "See a command's flags" }
  ]),
  Command.withSubcommands([run, tape])
)

const { version }: { version: string } = createRequire(import.meta.url)("../../package.json")

const Cli = Layer.mergeAll(
  NodeServices.layer,
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.LogLevel] }),
  CliOutput.layerPresenter(presenter),
  Logger.layer([logger])
)

claimStreams.pipe(
  Effect.andThen(Command.runWith(capstan, { version })(disambiguate(process.argv.slice(2)))),
  Effect.provide(Cli),
  NodeRuntime.runMain({ disableErrorReporting: true, teardown })
)
