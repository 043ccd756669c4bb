import * as Context from "effect/Context"
import type { HeldTape } from "./Tape.ts"
import type { TapeStore } from "./TapeStore.ts"

/** The tapes that the turns around this code hold, or are sending for. To wait for an open one is to wait forever. */
export const Around = Context.Reference<
  ReadonlyArray<{ readonly store: TapeStore["Service"]; readonly tape: HeldTape }>
>("effect-capstan/Around", { defaultValue: () => [] })
