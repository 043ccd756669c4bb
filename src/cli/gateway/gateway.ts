/** What `capstan gateway` does. */
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import * as Record from "effect/Record"
import * as Schedule from "effect/Schedule"
import type { OpenChannel } from "../../channel/Channel.ts"
import { Router } from "../../channel/Router.ts"
import { ConfigurationError } from "../../core/Errors.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { lazily } from "../commands/lazily.ts"
import { sandboxRouting } from "../config/environment.ts"
import { IsService } from "../plugins/impatience.ts"
import { oneLine } from "../render/text.ts"
import { channelsOf, scheduleOf, whyUnreachable } from "../schedule.ts"
import { resolveSettings, type Settings } from "../config/settings.ts"
import { divertConsole, tell } from "../terminal.ts"
import { openRuntime } from "../turn/openRuntime.ts"
import { isLoopback } from "./fence.ts"
import { type GatewayFlags, linkTo, type Options, resolveOptions } from "./options.ts"
import { serve } from "./serve.ts"
import { claimSignals } from "./signals.ts"

const HTTP = "http"

export class Unfinished extends Data.TaggedError("Unfinished")<{ readonly message: string }> {}

const announce = Effect.fnUntraced(function* (options: Options, address: string | undefined, names: Array<string>) {
  const lines = [`Channels: ${oneLine(names.join(", "))}`]
  if (address !== undefined) {
    if (!isLoopback(options.host))
      yield* Effect.logWarning(
        "Other machines can reach the gateway, and HTTP is not encrypted. Put TLS in front of it."
      )
    if (options.isTokenNew) lines.push(`Token: ${options.token} (set CAPSTAN_TOKEN to choose your own)`)
    lines.push(`Inspector: ${linkTo(address, options)}`)
    lines.push(`Listening on ${address}`)
  }
  yield* tell(`${lines.join("\n")}\n`)
})

const checkSchedules = Effect.fnUntraced(function* ({ gateway }: Settings, channels: ReadonlyArray<string>) {
  for (const [name, given] of Object.entries(gateway.schedules ?? {})) {
    const why = whyUnreachable(name, given, channels)
    if (why !== undefined) return yield* new ConfigurationError({ message: `config.toml: ${why}` })
  }
})

/** A second signal cuts it short. */
const drain = Effect.fnUntraced(function* (
  router: Router["Service"],
  deadline: Duration.Duration,
  signals: Queue.Dequeue<NodeJS.Signals>
) {
  const signal = yield* Queue.take(signals)
  const seconds = Duration.toSeconds(deadline)
  const saying = tell(`Stopping. Turns have ${seconds} s to finish, or until a second signal.\n`)
  const isDone = yield* Effect.raceFirst(
    router.drain(deadline),
    Effect.andThen(saying, Effect.andThen(Queue.take(signals), Effect.interrupt))
  )
  if (!isDone)
    return yield* new Unfinished({
      message: `Some turns did not finish in ${seconds} s. The next start carries them on.`
    })
  if (signal === "SIGINT") return yield* Effect.interrupt
})

export const gateway = Effect.fnUntraced(
  function* (flags: GatewayFlags) {
    const takeSignals = yield* claimSignals
    yield* divertConsole
    // With `json`, no question is asked at the terminal: approvals are the channels' to ask for.
    const settings = { ...(yield* resolveSettings(flags)), json: true, isShared: true }
    const options = yield* resolveOptions(flags, settings)
    const { services } = yield* flags.cluster
      ? lazily(
          () => import("../cluster/openNode.ts"),
          ({ openNode }) => openNode(settings, false)
        )
      : openRuntime(settings, "create")
    const namespace = settings.workspace
    // The router stores the schedules. Only once it has started is it known which channels lack their settings.
    const contributed = yield* Effect.provideContext(Capstan.contributions(surfaces.channel), services)
    yield* checkSchedules(settings, channelsOf(settings, contributed))

    let address: string | undefined
    const http: OpenChannel = (router) =>
      serve(options, namespace).pipe(
        Effect.map((listening) => ((address = listening), {})),
        Effect.provideContext(Context.add(services, Router, router))
      )
    const routing = Router.layer({
      namespace,
      enabled: options.channels?.filter((name) => name !== HTTP),
      channels: options.channels?.includes(HTTP) === false ? {} : { [HTTP]: http },
      debounce: options.debounce,
      schedules: Record.map(settings.gateway.schedules ?? {}, (given, name) => scheduleOf(name, given)),
      // A reminder that was set at a terminal waits for a chat, since its answer would reach nobody from here.
      fires: ({ channel }) => channel !== "chat" && channel !== "cli",
      retryFor: options.retryFor,
      limits: options.routerLimits,
      ...sandboxRouting(settings)
    })
    const router = Context.get(yield* Effect.provideContext(Layer.build(routing), services), Router)

    const running = (yield* router.channels).filter(({ state }) => state !== "off").map(({ name }) => name)
    const off = options.channels?.find((name) => !running.includes(name))
    if (off !== undefined || running.length === 0) {
      const problem = off === undefined ? "names no channel" : `names the channel "${off}", which is not configured`
      return yield* new ConfigurationError({ message: `config.toml's [gateway] ${problem}.` })
    }
    yield* checkSchedules(settings, running)
    // This keeps the gauges of what is waiting up to date.
    yield* Effect.forkScoped(Effect.repeat(router.health, Schedule.spaced("15 seconds")))
    const signals = yield* takeSignals
    yield* announce(options, address, running)
    yield* drain(router, options.drain, signals)
  },
  Effect.scoped,
  Effect.provideService(IsService, true)
)
