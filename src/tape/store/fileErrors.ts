import * as Effect from "effect/Effect"
import { describe, hasCode, StoreError } from "../../core/Errors.ts"

export const diskFull = (path: string, cause: unknown) =>
  new StoreError({
    reason: "full",
    message: `There is no room left to write ${path}. Earlier entries are safe: free some space and try again.`,
    cause
  })

export const storeClosed = (path: string) =>
  new StoreError({ reason: "io", message: `The tape store at ${path} was used after its Layer was released.` })

export const fileError = (path: string, cause: unknown) => {
  if (cause instanceof StoreError) return cause
  if (hasCode(cause, "ENOSPC", "EDQUOT", "EFBIG")) return diskFull(path, cause)
  return new StoreError({ reason: "io", message: `Cannot use ${path}: ${describe(cause)}`, cause })
}

/** The edge around `node:fs`. A `StoreError` thrown inside comes out as it is. */
export const onDisk = <A>(path: string, run: () => A) =>
  Effect.try({ try: run, catch: (cause) => fileError(path, cause) })
