import type { Entry } from "../Entry.ts"

/** A place where a tape breaks one of the six laws that every tape must keep. */
export interface Violation {
  readonly law: 1 | 2 | 3 | 4 | 5 | 6
  readonly position: number
  readonly message: string
}

/** Makes a check, which is shown a tape's entries in order. */
export type Law = (broken: (law: Violation["law"], message: string) => void) => (entry: Entry) => void
