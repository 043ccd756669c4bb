/** Tapes, and the stores that keep them. No database driver is loaded until its Layer is built. */
export { messagesOf } from "./conversation.ts"
export type { Draft, Entry, EntryOf, Rewrite } from "./Entry.ts"
export * as JsonlTapeStore from "./JsonlTapeStore.ts"
export * as MemoryTapeStore from "./MemoryTapeStore.ts"
export * as SqliteTapeStore from "./SqliteTapeStore.ts"
export { readTape, type Tape } from "./Tape.ts"
export * from "./TapeStore.ts"
