/** The calls that wait for a person. These functions need only the store. */
import type * as Effect from "effect/Effect"
import type { InvalidInput, NotFound, StoreError } from "../core/Errors.ts"
import type { TapeId, TapeStore } from "../tape/TapeStore.ts"
import { type Approval, storeAnswer, type Where } from "./tools/answers.ts"

export { list, type Where } from "./tools/answers.ts"

/** Stores an answer durably, and gives the session to resume. The first answer stands; repeating it does nothing. */
export const answer = (
  id: string,
  approval: Approval,
  where: Where = {}
): Effect.Effect<TapeId, NotFound | InvalidInput | StoreError, TapeStore> => storeAnswer(id, approval, where)
