import { hash } from "node:crypto"

const LONGEST = 64

/**
 * Converts a tool's name to a form that every provider accepts. Dots become underscores, and a name that needs more
 * than that also gets a hash, so that it stays distinct. The result depends on the name alone, so adding a tool never
 * renames another.
 */
export const wireName = (name: string): string => {
  const plain = name.replaceAll(".", "_")
  if (plain.length <= LONGEST && /^[A-Za-z_][\w-]*$/.test(plain)) return plain
  const digest = hash("sha256", name).slice(0, 8)
  const stem = plain.replace(/[^\w-]+/g, "_").replace(/^(?![A-Za-z_])/, "_")
  return `${stem.slice(0, LONGEST - digest.length - 1)}_${digest}`
}

/**
 * How the wire names of the tools whose names start in this way begin.
 *
 * @internal
 */
export const wirePrefix = (start: string): string => wireName(start).replace(/_[\da-f]{8}$/, "")
