/** What the mock model and its clients agree on. */
import { crc32 } from "node:zlib"

export const MODEL = "mock"
/** The model for the `capstan` command, whose agent has its own tools and preamble. It reads only the last message. */
export const COMMAND_MODEL = "mock-for-any-agent"
export const API_KEY = "mock"
export const SYSTEM = "You add numbers."

/** Every runtime's limits are set to these, which no workload reaches. */
export const MAX_STEPS = 250
export const CONTEXT_TOKENS = 2_000_000

export const TOOL = {
  name: "add",
  description: "Add two numbers",
  parameters: {
    type: "object",
    properties: { a: { type: "number" }, b: { type: "number" } },
    required: ["a", "b"],
    additionalProperties: false
  }
} as const

/** Makes the model call the tool in this many steps, and then answer. `padding` is `prose`. */
export const countTo = (calls: number, padding = "") => `count ${calls}${padding}`

/** Adds a message's text to the checksum of those before it, which starts at 0. */
export const checksumWith = (checksum: number, text: string) => (text === "" ? checksum : crc32(text, checksum))

/** The answer to `countTo`. It tells how many messages followed the system prompt, and their checksum to the prompt. */
export const counted = (messages: number, checksum: number, padding = "") =>
  `${messages}:${checksum.toString(36)}${padding.split("").reverse().join("")}.`

/** Makes the model answer in this many chunks. */
export const burstOf = (chunks: number) => `burst ${chunks}`

/** The answer to `burstOf`: four characters a chunk, numbered so that their order shows. */
export const burst = (chunks: number) => Array.from({ length: chunks }, (_, at) => `${at % 1000} `.padStart(4, "0"))

/** 400 characters of five-character words, each after a space. Hardly a word repeats, whatever the seeds. */
export const prose = (seed: number) => {
  const word = (at: number) => (36 ** 4 + (crc32(`${seed}/${at}`) % (35 * 36 ** 4))).toString(36)
  return Array.from({ length: 67 }, (_, at) => ` ${word(at)}`)
    .join("")
    .slice(0, 400)
}
