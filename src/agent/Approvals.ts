/** The calls that wait for a person. These functions need only the store. */
import type * as Effect from "effect/Effect"
import type { InvalidInput, NotFound, StoreError } from "../core/Errors.ts"
import type { TapeId, TapeStore } from "../tape/TapeStore.ts"
import { type Approval, storeAnswer, type Where } from "./tools/answers.ts"

export { list, type Where } from "./tools/answers.ts"

/**
 * Stores a person's answer to a pending call durably, and returns the session to resume. It does not resume the turn.
 * The first answer stands, and repeating it does nothing.
 *
 * @example
 * const session = yield* Approvals.answer(id, { approved: true, by: "grace" })
 * const answer = yield* support.resume(session)
 */
export const answer = (
  id: string,
  approval: Approval,
  where: Where = {}
): Effect.Effect<TapeId, NotFound | InvalidInput | StoreError, TapeStore> => storeAnswer(id, approval, where)
