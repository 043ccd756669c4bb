/** What `capstan worker` does. */
import { ShardingConfig } from "effect/cluster/ShardingConfig"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import { HAND_OVER } from "../../cluster/runner.ts"
import { ConfigurationError } from "../../core/Errors.ts"
import { isLoopback } from "../gateway/fence.ts"
import { claimSignals } from "../gateway/signals.ts"
import { IsService } from "../plugins/impatience.ts"
import { refuseEmpty } from "../config/setting.ts"
import { type Flags, resolveSettings } from "../config/settings.ts"
import { divertConsole, tell } from "../terminal.ts"
import { openNode } from "./openNode.ts"
import { serveMetrics } from "./serveMetrics.ts"

interface WorkerFlags extends Flags {
  readonly host?: string | undefined
  readonly port?: string | undefined
  readonly bind?: string | undefined
  readonly metricsPort?: string | undefined
}

const unbracketed = (address: string) => address.trim().replace(/^\[(.*)\]$/, "$1")

const portOf = (flag: string, given: string) =>
  /^\d+$/.test(given.trim()) && Number(given) <= 65_535
    ? Effect.succeed(Number(given))
    : Effect.fail(new ConfigurationError({ message: `--${flag} must be a number from 0 to 65535.` }))

/** Only flags say where it listens: CAPSTAN_HOST and CAPSTAN_PORT are the gateway's, which may be public. */
const addressOf = Effect.fnUntraced(function* ({ host = "127.0.0.1", port = "0", bind = host }: WorkerFlags) {
  for (const [name, value] of Object.entries({ host, port, bind })) yield* refuseEmpty(name, value)
  return { host: unbracketed(host), port: yield* portOf("port", port), bind: unbracketed(bind) }
})

export const worker = Effect.fnUntraced(
  function* (flags: WorkerFlags) {
    const takeSignals = yield* claimSignals
    yield* divertConsole
    const address = yield* addressOf(flags)
    // A port that is taken is found before the worker has joined, and been given sessions.
    const metrics =
      flags.metricsPort === undefined
        ? undefined
        : yield* serveMetrics(yield* portOf("metrics-port", flags.metricsPort))
    const { services } = yield* openNode({ ...(yield* resolveSettings(flags)), isShared: true }, address)
    if (!isLoopback(address.bind))
      yield* Effect.logWarning("Whoever can reach this port can run turns. Keep it on a private network.")
    const signals = yield* takeSignals
    const { host, port } = Option.getOrThrow(Context.get(services, ShardingConfig).runnerAddress)
    if (metrics !== undefined) yield* tell(`Metrics at ${metrics}\n`)
    yield* tell(`Running on ${host}:${port}\n`)
    const signal = yield* Queue.take(signals)
    yield* tell(`Stopping. Turns have ${HAND_OVER / 1000} s to finish, and then go on on another runner.\n`)
    if (signal === "SIGINT") return yield* Effect.interrupt
  },
  Effect.scoped,
  Effect.provideService(IsService, true)
)
