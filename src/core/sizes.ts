/** The limits on what a tape takes. Sizes are in UTF-16 units, base64 included. */
import type { Content } from "./Message.ts"

const MEBI = 2 ** 20

/** A message or a tool's result. */
export const MAX_CONTENT = 32 * MEBI

/** All the text in one entry. */
export const MAX_ENTRY = 64 * MEBI

/** A namespace, a session id or an idempotency key. */
export const MAX_NAME = 1024

/** How deeply recorded data, tool arguments included, may nest. */
export const MAX_DEPTH = 200

/** How content is too large, to follow "is", or `undefined` if it is not. */
export const tooLarge = (content: Content): string | undefined => {
  const parts = Array.isArray(content) ? content : [{ text: content }]
  const size = parts.reduce((sum, part) => sum + (part?.text?.length ?? part?.data?.length ?? 0), 0)
  return size > MAX_CONTENT ? `${size} characters long, and the limit is ${MAX_CONTENT}` : undefined
}

/** Bytes and not characters, since a character of most other scripts takes more of a token than an English one. */
export const BYTES_A_TOKEN = 4
