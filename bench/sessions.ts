/** Sessions made by the real runtime, with an offline model, on a durable store. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { join } from "node:path"
import { Capstan } from "../src/index.ts"
import { Demo } from "../src/provider/index.ts"
import { JsonlTapeStore, SqliteTapeStore, Tapes, TapeStore } from "../src/tape/index.ts"

export const id = { namespace: "default", session: "s" }

export const storeIn = (backend: string, folder: string) =>
  backend === "sqlite"
    ? SqliteTapeStore.layer({ filename: join(folder, "tapes.db") })
    : JsonlTapeStore.layer({ directory: folder })

/** It answers with the number of messages that it was sent. */
export const runtime = Capstan.layer({}).pipe(
  Layer.provide(Demo.layer({ script: ({ messages }) => `${messages.length} messages` }))
)

export const say = (content: string) => Capstan.processInbound({ content, session: id.session })

export const handOff = Tapes.handoff(id, { name: "phase", summary: "So far." })

/** Takes twenty turns, hands off unless told not to, and then repeats those entries until the tape has this many. */
export const grow = Effect.fnUntraced(function* (entries: number, { anchors } = { anchors: true }) {
  for (let turn = 0; turn < 20; turn++) yield* say(`Where is order ${turn}?`)
  if (anchors) yield* handOff
  const store = yield* TapeStore
  const phase = yield* store.read(id)
  const lease = yield* store.acquire(id)
  const copies = Arr.makeBy(Math.ceil(entries / phase.length - 1) * phase.length, (index) => ({
    ...phase[index % phase.length]!,
    position: phase.length + index
  }))
  yield* store.append(lease, copies)
}, Effect.scoped)
