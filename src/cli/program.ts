/** From arguments to what they ask for. A command's file only declares it: what it does is imported when it runs. */
import * as NodeServices from "@effect/platform-node/NodeServices"
import * as CliConfig from "effect/cli/CliConfig"
import * as CliOutput from "effect/cli/CliOutput"
import * as Command from "effect/cli/Command"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import { version } from "../core/version.ts"
import { capstan } from "./commands/capstan.ts"
import { stockNames } from "./commands/names.ts"
import { disambiguate, splitAtCommand } from "./flags.ts"
import { presenter } from "./outcome.ts"
import { logger } from "./terminal.ts"

const Cli = Layer.mergeAll(
  NodeServices.layer,
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.Completions, GlobalFlag.LogLevel] }),
  CliOutput.layerPresenter(presenter),
  Logger.layer([logger])
)

/** The last export comes after all else has closed. */
const withTelemetry = <A, E, R>(work: Effect.Effect<A, E, R>) => {
  if (!Object.keys(process.env).some((name) => name.startsWith("OTEL_"))) return work
  const loaded = Effect.map(
    Effect.promise(() => import("./telemetry.ts")),
    ({ telemetry }) => telemetry
  )
  return Effect.provide(work, Layer.unwrap(loaded))
}

/** Plugins are loaded here only to find a command that is not a stock one, or to list them in the help. */
export const program = Effect.fnUntraced(
  function* (args: ReadonlyArray<string>) {
    const { name, flags, rest, needsNoPlugins } = splitAtCommand(args)
    const runStock = Effect.suspend(() => Command.runWith(capstan([]), { version })(disambiguate(args)))
    if (name === undefined ? needsNoPlugins : stockNames.some((stock) => stock === name)) return yield* runStock
    const { pluginCommands } = yield* Effect.promise(() => import("./plugins/commands.ts"))
    const commands = yield* pluginCommands(name, flags)
    if (name === "schedule" && !commands.some((command) => command.name === name)) return yield* runStock
    yield* Command.runWith(capstan(commands), { version })(rest)
  },
  Effect.scoped,
  withTelemetry,
  Effect.provide(Cli)
)
