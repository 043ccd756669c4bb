import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Turn } from "../../stage/index.ts"
import type { FileError } from "./FileError.ts"
import type { Place } from "./Workspace.ts"

/** A change that is about to be made, by renaming `draft` over the file. */
export interface Imminent {
  readonly place: Place
  readonly callId: string
  readonly draft: string
  /** The folders that have been made for the file. */
  readonly folders: ReadonlyArray<string>
}

/** Where a plugin provides this, the file tools tell it of each change first. It gives words to add to the result. */
export class Journal extends Context.Service<Journal, (change: Imminent) => Effect.Effect<string, FileError, Turn>>()(
  "effect-capstan/fs/Journal"
) {}
