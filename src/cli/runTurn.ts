/** What `capstan run` does. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import { randomBytes } from "node:crypto"
import { errorJson } from "../core/Errors.ts"
import type { FinalEvent, StreamEvent } from "../core/StreamEvent.ts"
import { Waiting } from "../core/TurnResult.ts"
import * as Capstan from "../runtime/Capstan.ts"
import { openRuntime } from "./openRuntime.ts"
import { readMessage } from "./readMessage.ts"
import { jsonLine, oneLine } from "./render/text.ts"
import { TurnRenderer, type Write } from "./render/turn.ts"
import { type Flags, resolveSettings } from "./settings.ts"
import { aside, divertConsole, print } from "./terminal.ts"

const write = (writes: ReadonlyArray<Write>) =>
  Effect.forEach(writes, ({ text, to }) => (to === "stdout" ? print(text) : aside(text)), { discard: true })

const printEvent = (event: StreamEvent) => print(jsonLine(event))

/** A script sees the same two events whether a turn failed or never began. */
const failAsEvents = (failure: unknown) => {
  const error = errorJson(failure)
  return printEvent({ kind: "error", error, retrying: false }).pipe(
    Effect.andThen(printEvent({ kind: "final", text: "", status: "failed", pending: [], error })),
    Effect.ignore
  )
}

const prepare = Effect.fnUntraced(function* (message: string | undefined, flags: Flags) {
  const report = (json: boolean | undefined) => (json ? failAsEvents : () => Effect.void)
  const settings = yield* Effect.tapError(resolveSettings(flags), report(flags.json))
  const ready = Effect.all({ content: readMessage(message), runtime: openRuntime(settings) })
  return { settings, ...(yield* Effect.tapError(ready, report(settings.json))) }
})

export const runTurn = Effect.fnUntraced(function* (message: string | undefined, flags: Flags) {
  yield* divertConsole
  const { content, runtime, settings } = yield* prepare(message, flags)
  const namespace = settings.workspace
  let sessionId = settings.session ?? randomBytes(6).toString("hex")
  let final: FinalEvent | undefined
  const renderer = new TurnRenderer({ isLive: process.stdout.isTTY })

  const show = (event: StreamEvent) => {
    if (event.kind === "final") [final, sessionId] = [event, event.sessionId ?? sessionId]
    return settings.json ? printEvent(event) : write(renderer.take(event))
  }

  const close = Effect.fnUntraced(function* (exit: Exit.Exit<void, unknown>) {
    yield* Effect.ignore(write(renderer.close()))
    const isWorthContinuing = Exit.isSuccess(exit) || Exit.hasInterrupts(exit)
    if (settings.session === undefined && runtime.isDurable && isWorthContinuing) {
      yield* aside(`Continue with --session ${oneLine(sessionId)}\n`)
    }
  })

  yield* Capstan.stream({ content, sessionId, channel: "cli" }, { namespace }).pipe(
    Stream.runForEach(show),
    Effect.onExit(close),
    Effect.provideContext(runtime.services)
  )
  if (final?.status !== "waiting") return
  const reasons = final.pending.map(({ reason }) => reason).join("; ")
  const waiting = `Session "${sessionId}" is waiting for a person: ${reasons}`
  return yield* new Waiting({ message: waiting, namespace, sessionId, pending: final.pending })
}, Effect.scoped)
