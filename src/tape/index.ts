/** Tapes, and the stores that keep them. No database driver is loaded until its Layer is built. */
export { messagesOf } from "./context/conversation.ts"
export { type Draft, Entry, type EntryOf, type Rewrite } from "./Entry.ts"
export { EvalResult, listEvals, readEvalResults } from "./evalResults.ts"
export * as JsonlTapeStore from "./JsonlTapeStore.ts"
export type { Violation } from "./laws/Law.ts"
export { violationsIn } from "./laws/violations.ts"
export * as MemoryTapeStore from "./MemoryTapeStore.ts"
export * as PostgresTapeStore from "./PostgresTapeStore.ts"
export { reportOn, RequestReport } from "./report/RequestReport.ts"
export { requestAt } from "./context/requests.ts"
export type { Sidecar, SidecarEntry } from "./Sidecar.ts"
export * as SqliteTapeStore from "./SqliteTapeStore.ts"
export { readTape, type Tape } from "./Tape.ts"
export * as Tapes from "./Tapes.ts"
export {
  type InboxItem,
  type Lease,
  type ReadOptions,
  type Receipt,
  type StoredEntry,
  type TapeId,
  TapeStore,
  type TapeSummary
} from "./TapeStore.ts"
export { argumentsAskedIn, pendingIn, rewoundIn, TAPE_TOOLS } from "./turns.ts"
export { rankByWords } from "./search/rank.ts"
export { wordsOf } from "./search/words.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Erased, Followed, Hit, Listed, Made, Merged, Rewound, TapesError } from "./Tapes.ts"
