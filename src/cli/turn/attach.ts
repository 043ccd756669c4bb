/** Reads a file that a person attaches to a message. Unlike a tool, a person may name one outside the workspace. */
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import { isUtf8 } from "node:buffer"
import { basename } from "node:path"
import { onDisk, refuse } from "../../builtin/fs/FileError.ts"
import { imageTypeOf, SIGNATURE_BYTES } from "../../builtin/fs/image.ts"
import { LARGEST_IMAGE, LARGEST_TEXT } from "../../builtin/fs/limits.ts"
import { readStart } from "../../builtin/fs/Workspace.ts"
import { isWithin, nameIn, pathFrom } from "../../builtin/paths.ts"
import { isLoginFile } from "../../builtin/secretFiles.ts"
import { InvalidInput } from "../../core/Errors.ts"
import type { Part } from "../../core/Message.ts"
import { heading } from "./attached.ts"

const PDF = "application/pdf"

/** As base64 it is under 32 MB, which is the most that some providers take in a request. */
const LARGEST_PDF = 20_000_000

const kindOf = (start: Buffer) => {
  const image = imageTypeOf(start)
  if (image !== undefined) return { noun: "an image", mediaType: image, largest: LARGEST_IMAGE }
  if (start.toString().startsWith("%PDF-")) return { noun: "a PDF", mediaType: PDF, largest: LARGEST_PDF }
  return { noun: "text", mediaType: undefined, largest: LARGEST_TEXT }
}

/**
 * The parts to put after the message's own text. A relative path starts at `from`. The first part names the file, and
 * by that name a secret file labels whichever session it is sent to.
 */
export const attach = Effect.fnUntraced(
  function* (path: string, workspace: string, from: string = workspace) {
    const files = yield* FileSystem
    const given = pathFrom(from, path)
    const real = yield* onDisk(path, files.realPath(given))
    if (isLoginFile(real)) return yield* refuse(path, "holds the tokens of a login, which no model may see.")
    // A repository from anywhere may hold a link to a private file, under a name that invites attaching it.
    if (isWithin(workspace, given) && !isWithin(workspace, real))
      return yield* refuse(path, `is a link that leads out of the workspace. To attach that file, name it: ${real}`)
    const info = yield* onDisk(path, files.stat(real))
    if (info.type === "Directory") return yield* refuse(path, "is a folder. Name a file in it.")
    if (info.type !== "File") return yield* refuse(path, "is a pipe, socket or device, and not a regular file.")

    const { largest, mediaType, noun } = kindOf(yield* onDisk(path, readStart(files, real, SIGNATURE_BYTES)))
    if (Number(info.size) > largest)
      return yield* refuse(path, `has ${info.size} bytes, and the limit for ${noun} is ${largest}.`)
    const bytes = Buffer.from(yield* onDisk(path, files.readFile(real)))
    if (mediaType === undefined && (bytes.includes(0) || !isUtf8(bytes)))
      return yield* refuse(path, "is not UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image.")

    const text = heading(nameIn(workspace, given), nameIn(workspace, real))
    const data = mediaType === undefined ? new TextDecoder().decode(bytes) : bytes.toString("base64")
    const parts: Array<Part> = [{ type: "text", text: mediaType === undefined ? text + data : text }]
    if (mediaType === PDF) parts.push({ type: "file", mediaType, data, name: basename(given) })
    else if (mediaType !== undefined) parts.push({ type: "image", mediaType, data })
    return parts
  },
  Effect.mapError(({ message }) => new InvalidInput({ message: `Cannot attach a file: ${message}` }))
)
