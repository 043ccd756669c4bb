/**
 * Gives a command a real pipe to write to. Node's are sockets, which Linux cannot open as `/dev/stdout`.
 *
 * `cat` copies the pipe, and outlasts the command if that leaves something running. So the command's end is told in
 * the pipe itself, between marks, behind all that it wrote.
 */
import { ExitCode, type ExitStatus } from "effect/process/ChildProcessSpawner"
import type { Signal } from "effect/process/ChildProcess"
import { randomUUID } from "node:crypto"
import { constants } from "node:os"

/** Linux takes at most 128 KiB in one argument. */
export const LONGEST_LINE = 120_000

/** Allow rules read a line as plain bash does. With `-p` it takes no options, functions or files from its variables. */
export const FLAGS = ["--norc", "-p", "-c"]

/** Only the command heeds SIGTERM, so its last words are copied, and each process here is reaped by its parent. */
const scriptWith = (mark: string) => `trap '' TERM
{
  { (trap - TERM; exec bash ${FLAGS.join(" ")} -- "$1" >&3 2>&3 3>&-); echo $?; } 2>&1 |
    { read -rd '' ending; printf '\\0%s%s\\0' ${mark} "$ending"; }
} 3>&1 | command -p cat`

/** An ending is a status. For a signal that is 128 more than its number, and bash says a line first. */
const statusOf = (ending: string): ExitStatus => {
  const lines = ending.split("\n")
  const code = Number(lines.at(-1))
  const [signal] = Object.entries(constants.signals).find(([, number]) => number === code - 128) ?? []
  return lines.length > 1 && signal !== undefined
    ? { _tag: "Signaled", signal: signal as Signal } // `Signal` is Node's names for signals.
    : { _tag: "Exited", code: ExitCode(code) }
}

/** The arguments for bash, and a reader that parts what it writes into output and the ending. */
export const relay = (line: string, onOutput: (text: string) => void, onEnd: (status: ExitStatus) => void) => {
  const id = randomUUID()
  const mark = `\0${id}`
  let held = ""
  const read = (text: string) => {
    held += text
    const from = held.indexOf(mark)
    const to = from < 0 ? -1 : held.indexOf("\0", from + 1)
    if (to >= 0) {
      onOutput(held.slice(0, from) + held.slice(to + 1))
      onEnd(statusOf(held.slice(from + mark.length, to)))
      held = ""
      return
    }
    // What may be the start of the ending waits for the rest.
    const last = held.lastIndexOf("\0")
    const cut = from >= 0 || (last >= 0 && mark.startsWith(held.slice(last))) ? last : held.length
    onOutput(held.slice(0, cut))
    held = held.slice(cut)
  }
  return { args: [...FLAGS, scriptWith(id), "bash", line], read }
}
