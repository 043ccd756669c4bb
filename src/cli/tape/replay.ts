/** What `capstan tape replay` does. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { counted } from "../../builtin/wording.ts"
import { readTape } from "../../tape/Tape.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { replay as replayWith } from "../../testing/replay/replay.ts"
import { CHANNELS } from "../opening.ts"
import { recordedServices } from "../permissions/host.ts"
import { loadAgent } from "../plugins/load.ts"
import { jsonLine } from "../render/text.ts"
import { print } from "../terminal.ts"
import { type OnSession, onSession, report } from "./inStore.ts"

class Changed extends Data.TaggedError("Changed")<{ readonly message: string }> {}

export const replay = (input: OnSession) =>
  onSession(
    input,
    "change",
    Effect.fnUntraced(function* (tape, settings) {
      const { session } = tape
      const entries = yield* readTape(tape)
      const channel = entries.find((entry) => entry.kind === "turn_started")?.envelope?.["channel"]
      const { agent, set } = yield* loadAgent({ ...settings, isShared: !CHANNELS.includes(channel) }, undefined, true)
      const recording = yield* Stream.runCollect(Tapes.export(tape))
      const { turns, requests } = yield* replayWith({ agents: [agent], plugins: set }, recording, tape).pipe(
        Effect.provideContext(recordedServices(settings, () => entries)),
        Effect.catchTag("ReplayDiffers", ({ message, what, turn, step }) =>
          Effect.andThen(
            print(settings.json ? jsonLine({ session, same: false, what, turn, step, message }) : `${message}\n`),
            new Changed({ message: `Session "${session}" does not replay as it was recorded.` })
          )
        )
      )
      const line = `${session}: ${counted(turns, "turn")} and ${counted(requests, "request")}, as recorded`
      yield* report(settings, { session, same: true, turns, requests }, line)
    })
  )
