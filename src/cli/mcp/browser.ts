/** The user's part in a login: a page is opened, and the browser comes back to a port on this machine. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { createServer } from "node:http"
import { Trouble } from "../../builtin/mcp/Connection.ts"
import { isAttended, readLine } from "../confirm.ts"
import { print, tell } from "../terminal.ts"

const PATIENCE = "10 minutes"

/** What a browser needs to find its display and profile. It gets no keys. */
const INHERITED =
  /^(PATH|HOME|USER|LANG|LC_\w+|TMPDIR|TE?MP|BROWSER|(WAYLAND_)?DISPLAY|XAUTHORITY|(XDG|DBUS|WSL|VSCODE_IPC)_\w+|SYSTEMROOT|USERPROFILE|(LOCAL)?APPDATA)$/i

const OPENERS: Partial<Record<NodeJS.Platform, ReadonlyArray<string>>> = {
  darwin: ["open"],
  win32: ["rundll32", "url.dll,FileProtocolHandler"]
}

/** A failure is of no account, since the address has been printed. */
const open = (page: URL) => {
  const { BROWSER } = process.env
  if (!BROWSER && !isAttended()) return
  const [command = "xdg-open", ...args] = BROWSER ? [BROWSER] : (OPENERS[process.platform] ?? [])
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name)))
  spawn(command, [...args, page.href], { env, stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref()
}

/** Listens on loopback for the length of the scope. Port 0 is any that is free. */
export const openCallback = Effect.fnUntraced(function* (port: number) {
  const state = randomUUID()
  const answer = yield* Deferred.make<URLSearchParams>()
  /** Any page could send the browser here. Only the one that was opened knows the state. */
  const answerIn = (address: string) => {
    const query = URL.parse(address, "http://127.0.0.1")?.searchParams
    return query?.get("state") === state ? query : undefined
  }
  const server = createServer(({ url = "" }, response) => {
    const query = answerIn(url)
    response.writeHead(query ? 200 : 400, { "content-type": "text/plain", connection: "close" })
    if (query) response.once("close", () => Deferred.doneUnsafe(answer, Effect.succeed(query)))
    response.end(query ? "Close this page, and go back to the terminal." : "This is not the login that Capstan began.")
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
  yield* Effect.callback<void, Trouble>((resume) => {
    server.on("error", ({ message }) => resume(Effect.fail(new Trouble({ message: `${message}. Try another --port` }))))
    server.listen(port, "127.0.0.1", () => resume(Effect.void))
  })
  const address = server.address()

  const pasted = Effect.gen(function* () {
    while (isAttended()) {
      const line = yield* readLine("If the browser is on another machine, paste the address that it ends at:")
      if (line === undefined) break
      const query = answerIn(line.trim())
      if (query) return query
    }
    return yield* Effect.never
  })
  const visit = Effect.fnUntraced(
    function* (page: URL) {
      yield* print(`To log in, open this address in a browser:\n\n${page.href}\n\n`)
      open(page)
      const query = yield* Effect.race(Deferred.await(answer), pasted)
      if (isAttended()) yield* tell("\n")
      return query
    },
    Effect.timeoutOrElse({
      duration: PATIENCE,
      orElse: () => Effect.fail(new Trouble({ message: `The browser did not come back in ${PATIENCE}` }))
    })
  )
  const redirectUrl = `http://127.0.0.1:${typeof address === "object" ? address?.port : port}/callback`
  return { redirectUrl, state, visit }
})
