/** Changes what the user says. The first `buildPrompt` hook that answers wins. */
import { Plugin } from "effect-capstan"
import { Envelope } from "effect-capstan/core"

const GLOSSARY = "In this project, a tape is the record of one session."

export default Plugin.make("glossary").buildPrompt("prepend", ({ envelope }) => {
  const content = Envelope.content(envelope)
  // A message with an image or a file is a list of parts.
  return typeof content === "string" ? `${GLOSSARY}\n\n${content}` : [{ type: "text", text: GLOSSARY }, ...content]
})
