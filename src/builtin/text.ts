/** Reads the small text files that give a model instructions, and shortens text. A failure is a phrase that follows the file's name. */
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import type { PlatformError } from "effect/PlatformError"
import { clip } from "../core/index.ts"
import { Environment } from "../stage/index.ts"

/** What plugins and the user have is on this machine, where a sandbox may hide it. */
export const localFiles = Effect.provide(
  Environment.use(({ files }) => files),
  Environment.layerLocal({ workspace: "/" })
).pipe(Effect.orDie)

/** File names come from anyone, and the log may be a terminal. */
export const warn = (message: string) => Effect.logWarning(message.replace(/\p{Cc}/gu, "?"))

/** It never says where a link led. */
export const problemOf = ({ reason }: PlatformError): string =>
  reason._tag === "NotFound" ? "does not exist, or is a broken link" : `cannot be read (${reason._tag})`

const utf8 = new TextDecoder("utf-8", { fatal: true })
const NOT_TEXT = "is not UTF-8 text"

/** A regular file of at most `kibibytes`, with no BOM, and LF for each line end. */
export const readText = Effect.fnUntraced(function* (files: FileSystem, path: string, kibibytes: number) {
  const { type, size } = yield* Effect.mapError(files.stat(path), problemOf)
  if (type !== "File") return yield* Effect.fail("is not a regular file")
  if (Number(size) > kibibytes * 1024) return yield* Effect.fail(`is larger than ${kibibytes} KiB`)
  const bytes = yield* Effect.mapError(files.readFile(path), problemOf)
  const text = yield* Effect.try({ try: () => utf8.decode(bytes), catch: () => NOT_TEXT })
  return text.includes("\0") ? yield* Effect.fail(NOT_TEXT) : text.replace(/\r\n?/g, "\n")
})

/** The text, or if it is longer than `most`, its start and an ellipsis within that length. */
export const ellipsize = (text: string, most: number) => (text.length > most ? `${clip(text, most - 1)}…` : text)

/** Quotes the first `most` characters of a text, and adds an ellipsis if there are more. */
export const quoteStart = (text: string, most: number) =>
  JSON.stringify(text.length > most ? `${clip(text, most)}…` : text)
