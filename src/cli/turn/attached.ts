/** How a message names the files that are attached to it, and what follows from those names. */
import * as Effect from "effect/Effect"
import * as DataFlow from "../../agent/DataFlow.ts"
import { isSecretFile } from "../../builtin/secretFiles.ts"
import type { Content, Message, Part } from "../../core/Message.ts"

const quoted = (name: string) => `"${name.replace(/["\n]/g, encodeURIComponent)}"`

/** The line before a file's contents. */
export const heading = (name: string, real: string) =>
  `\n[Attached file ${quoted(name)}${real === name ? "" : `, a link to ${quoted(real)}`}]\n`

const HEADING = /^\n\[Attached file "([^"\n]*)"(?:, a link to "([^"\n]*)")?\]\n/

/** The file that a part is the start of, if any. */
export const fileIn = (part: Part) => {
  const [, name, real = name] = (part.type === "text" && HEADING.exec(part.text)) || []
  return name === undefined || real === undefined ? [] : [{ name, real }]
}

/** The content with each attached text cut down to its file's name, for showing to the person who sent it. */
export const withoutAttachedText = (content: Content): Content =>
  typeof content === "string"
    ? content
    : content.map((part) => fileIn(part).map(({ name }): Part => ({ type: "text", text: `[${name}]` }))[0] ?? part)

/** Labels the session as `fs.read` would have. It goes by the messages, so a file that came with a steer counts too. */
export const labelSecretFiles = (messages: ReadonlyArray<Message>) =>
  Effect.forEach(
    messages
      .flatMap(({ content, role }) => (role === "user" && typeof content !== "string" ? content.flatMap(fileIn) : []))
      .filter(({ name, real }) => isSecretFile(name) || isSecretFile(real)),
    ({ real }) => Effect.orDie(DataFlow.record({ readsPrivate: real })),
    { discard: true }
  )
