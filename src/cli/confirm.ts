/** Questions for the person at the terminal. */
import * as Effect from "effect/Effect"
import { createInterface } from "node:readline"

/** Whether someone can both read a question and answer it. */
export const isAttended = () => process.stdin.isTTY && process.stderr.isTTY

/** One reader serves every question, or a line that it had read ahead would be lost. */
let lines: AsyncIterator<string, undefined> | undefined

/** Gives the line that is typed, or nothing at the end of input. */
export const readLine = (prompt: string) =>
  Effect.promise(async () => {
    process.stderr.write(`${prompt} `)
    lines ??= createInterface({ input: process.stdin, terminal: false })[Symbol.asyncIterator]()
    const { value } = await lines.next()
    if (value === undefined) process.stderr.write("\n")
    return value
  })

export const isYes = (line = "") => /^\s*y(es)?\s*$/i.test(line)

/** Anything but a yes is a no, the end of input included. */
export const confirm = (question: string) => Effect.map(readLine(`${question} [y/N]`), isYes)
