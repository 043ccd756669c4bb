/** Finds the path that a model probably meant by one that does not exist. */
import * as Effect from "effect/Effect"
import { join, relative, sep } from "node:path"
import type { FileError } from "./FileError.ts"
import { differences, looksLike, nearestName } from "./near.ts"
import type { Place } from "./Workspace.ts"

/** The parts of the workspace that are needed here. */
interface Places {
  readonly place: (path: string) => Effect.Effect<Place, FileError>
  readonly nameOf: (real: string) => string
}

/**
 * Words that offer the path and say how it differs, with a space before them, or else nothing. With `allowsTypos` off,
 * the path must look the same as the one given.
 */
export const nearPath = Effect.fnUntraced(
  function* ({ nameOf, place }: Places, { files, real, root }: Place, { allowsTypos = true } = {}) {
    let found = root
    for (const wanted of relative(root, real).split(sep === "/" ? /[\\/]/ : sep)) {
      // A name that is nearly right may be a link, which must not lead the search outside.
      const names = yield* files.readDirectory((yield* place(found)).real)
      const name = names.includes(wanted) ? wanted : nearestName(names, wanted)
      if (name === undefined || !(allowsTypos || looksLike(name, wanted))) return ""
      found = join(found, name)
    }
    if (found === real) return ""
    return ` Did you mean ${JSON.stringify(nameOf(found))}? It differs in:\n${differences(nameOf(found), nameOf(real))}`
  },
  Effect.orElseSucceed(() => "")
)
