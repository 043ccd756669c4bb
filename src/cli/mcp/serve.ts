/** What `capstan mcp serve` does. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Sink from "effect/Sink"
import * as Stdio from "effect/Stdio"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as McpServer from "effect/ai/McpServer"
import * as Toolkit from "effect/ai/Toolkit"
import { version } from "../../core/version.ts"
import { type Flags, resolveSettings } from "../config/settings.ts"
import { openRuntime } from "../turn/openRuntime.ts"
import { Ask, ask, asText } from "./ask.ts"

const { v2024_11_05, v2025_03_26, v2025_06_18, v2025_11_25 } = McpProtocol

/** Gives the only way left to standard output. Whatever a plugin writes there goes to standard error. */
const claimOutput = Stdio.Stdio.useSync((stdio) => {
  const write = process.stdout.write.bind(process.stdout)
  process.stdout.write = process.stderr.write.bind(process.stderr)
  const send = (data: string | Uint8Array) =>
    Effect.callback<void>((resume) => void write(data, () => resume(Effect.void)))
  return Stdio.make({ ...stdio, stdout: () => Sink.forEach(send) })
})

const toolkit = Toolkit.make(Ask)

export const serve = Effect.fnUntraced(function* (flags: Flags) {
  const stdio = yield* claimOutput
  // Standard input is the protocol's too, and with `json` no question is asked there.
  const settings = { ...(yield* resolveSettings(flags)), json: true, isShared: true }
  const { isDurable, services } = yield* openRuntime(settings, "create")
  const handlers = toolkit.toLayer({
    ask: (parameters, { modelOutput }) =>
      ask(parameters, { isDurable, settings }).pipe(
        Effect.tap((result) => modelOutput(asText(result))),
        Effect.provideContext(services)
      )
  })
  const server = McpServer.layerStdio({
    name: "capstan",
    version,
    protocols: [v2025_11_25, v2025_06_18, v2025_03_26, v2024_11_05],
    registrations: Layer.provide(McpServer.toolkit(toolkit), handlers),
    onStdinEnd: "interrupt"
  })
  // When the client leaves, the server interrupts the fiber that it runs on. That is this command's ordinary end.
  const serving = yield* Effect.forkChild(Effect.provideService(Layer.launch(server), Stdio.Stdio, stdio))
  yield* Effect.catchCauseIf(Fiber.join(serving), Cause.hasInterruptsOnly, () => Effect.void)
}, Effect.scoped)
