import * as Effect from "effect/Effect"
import { textOf } from "../core/index.ts"
import { Turn } from "../stage/index.ts"

/** How many of the latest results are looked at. */
const RECENT = 8

/** The id in a note that says how to read on. */
const NOTED = /":"([^"]+)","offset":\d+\}\]/

/**
 * Puts a long text in a sidecar, and gives its id. If a recent result of this turn points to the same text, that id is
 * given again. A call that is repeated then has the same result, which the limit on repeats notices.
 */
export const keepText = Effect.fnUntraced(function* (name: string, text: string) {
  const { tape } = yield* Turn
  const sidecar = tape.sidecar(name)
  const results = tape.entries
    .slice(tape.entries.findLastIndex(({ kind }) => kind === "turn_started"))
    .flatMap((entry) => (entry.kind === "message" && entry.message.role === "tool" ? [entry.message] : []))
  for (const id of results.slice(-RECENT).flatMap(({ content }) => NOTED.exec(textOf(content))?.[1] ?? []))
    if ((yield* sidecar.get(id))?.data === text) return id
  return (yield* sidecar.append(text)).id
})
