/** What `capstan plugins check` does. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { checkManifest } from "../../plugin/load/checkManifest.ts"
import { table } from "../render/table.ts"
import { oneLine } from "../render/text.ts"
import { pathOf } from "../config/settings.ts"
import { print, withConsoleDiverted } from "../terminal.ts"

/** A failure, and not bad usage, so the exit status is 1. */
export class Drifted extends Data.TaggedError("Drifted")<{ readonly message: string }> {}

export const checkPlugin = Effect.fnUntraced(function* (path: string, write: boolean) {
  const { drift, manifest, wrote } = yield* withConsoleDiverted(
    checkManifest(pathOf({ value: path, base: "." }), { write })
  )
  const verdict = wrote ? "was written, because:" : drift.length > 0 ? "differs from the code:" : "matches the code."
  yield* print(`${oneLine(manifest)} ${verdict}\n${table(drift.map((difference) => [difference]))}`)
  if (drift.length > 0 && !wrote)
    return yield* new Drifted({ message: "The manifest is out of date. Add --write to mend it." })
})
