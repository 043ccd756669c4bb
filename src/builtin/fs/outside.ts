/** Paths outside the workspace, which a host with a person at hand may have asked about instead of refused. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import { destination, isWithin } from "../paths.ts"

export interface Outside {
  /** The host's own secrets. Nothing at or under these is asked about, or found by a search. */
  readonly closed: ReadonlyArray<string>
  readonly mayAsk: Effect.Effect<boolean>
  /** The reasons of the questions that a person has approved for the running call. */
  readonly approved: Effect.Effect<ReadonlyArray<string>>
}

/** By default, every such path is refused. */
export const Outside = Context.Reference<Outside>("effect-capstan/fs/Outside", {
  defaultValue: () => ({ closed: [], mayAsk: Effect.succeed(false), approved: Effect.succeed([]) })
})

export const OUTSIDE_GUARD = "fs/outside"

/** It names the real path, so the approval holds for no other, even if a link is changed meanwhile. */
export const questionAbout = (real: string) => `The path leads outside the workspace, to ${JSON.stringify(real)}.`

export const isApproved = (real: string) =>
  Outside.use(({ approved }) => Effect.map(approved, (all) => all.some((each) => each.includes(questionAbout(real)))))

/** A test for the real paths that stay refused. Letter case is disregarded, as some file systems do. */
export const closedIn = Effect.fnUntraced(function* (files: FileSystem) {
  const places = yield* Effect.forEach((yield* Outside).closed, (path) => destination(files, path))
  return (real: string) => places.some((each) => isWithin(each.toLowerCase(), real.toLowerCase()))
})
