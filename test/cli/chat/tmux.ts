/** `capstan chat` in a real terminal: a tmux server of the test's own, on a socket in the test's folder. */
import { execFile } from "node:child_process"
import { mkdtempSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { vi } from "vitest"
import { quoted } from "../../../src/cli/commandLine.ts"
import { checkout, COMPILE_CACHE, temporaryFolder } from "../../package/workspace.ts"
import { FROM_SOURCE } from "../../prelinked/flags.ts"

export const program = process.env.CAPSTAN_TEST_TMUX

const root = temporaryFolder()

/** The pane outlives the chat, and says how that ended and whether the terminal was given back. */
const SHELL = `read go; "$@"; echo "status $? $(stty -a | grep -o -e '-\\{0,1\\}icanon')"; read done`

/** The turn is over, and the prompt is back. A reply's text is on the screen before that. */
export const atRest = (last) => new RegExp(`${last}\\n\\n[^\\n]*\\d m?s[^\\n]*\\n\\n›\\n[^\\n]+$`)

/** Starts a chat for the length of a test, in one of `sandbox`'s homes, and waits for its first frame. */
export const openChat = async ({ onTestFinished }, user, args, { columns = 80, rows = 24, env = {} } = {}) => {
  const folder = mkdtempSync(join(root, "t"))
  const variables = {
    PATH: process.env.PATH,
    LANG: "C.UTF-8",
    HOME: user.folder,
    CAPSTAN_HOME: user.home,
    NODE_COMPILE_CACHE: COMPILE_CACHE,
    ...env
  }
  const tmux = async (...words) => {
    const own = ["-u", "-f", "/dev/null", "-S", join(folder, "socket")]
    return (await promisify(execFile)(program, [...own, ...words], { env: variables })).stdout
  }
  const node = [process.execPath, ...FROM_SOURCE, join(checkout, "src/cli/main.ts")]
  const size = ["-x", `${columns}`, "-y", `${rows}`]
  await tmux("new-session", "-d", ...size, "-c", user.workspace, "sh", "-c", SHELL, "sh", ...node, "chat", ...args)
  let closing
  const close = () => (closing ??= tmux("kill-server"))
  onTestFinished(close)
  await tmux("pipe-pane", `cat > ${quoted(join(folder, "written"))}`)

  const screen = async (...flags) => (await tmux("capture-pane", "-p", "-S", "-", ...flags)).replace(/ +$/gm, "").trim()
  /** Waits until the screen, with what has scrolled off it, matches. */
  const sees = (pattern) =>
    vi.waitFor(
      async () => {
        const shown = await screen()
        if (typeof pattern === "string" ? shown.includes(pattern) : pattern.test(shown)) return shown
        throw new Error(`The screen does not show ${pattern}:\n${shown}`)
      },
      { timeout: 40_000, interval: 40 }
    )
  const press = (...keys) => tmux("send-keys", ...keys)
  const type = (text) => tmux("send-keys", "-l", "--", text)
  /** Sends a line, and waits for what it should bring. */
  const say = async (text, expected?) => {
    await type(`${text}\r`)
    return expected && sees(expected)
  }
  await press("Enter")
  await sees("/help lists")
  return { tmux, screen, sees, press, type, say, close, written: () => readFileSync(join(folder, "written"), "utf8") }
}
