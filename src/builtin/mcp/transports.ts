/** The two ways to reach a server outside this process. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { identity } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import * as McpClient from "effect/ai/McpClient"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as ChildProcess from "effect/process/ChildProcess"
import * as ChildProcessSpawner from "effect/process/ChildProcessSpawner"
import { Environment } from "../../stage/index.ts"
import { pathFrom } from "../paths.ts"
import { Trouble } from "./Connection.ts"
import type { Address } from "./variables.ts"

export const protocol = McpProtocol.v2025_11_25

/** A transport, and what else the server has said, for when it fails. */
export interface Carrier {
  readonly transport: McpClient.Transport
  readonly lastWords: Effect.Effect<string>
}

/** All that a server inherits: what a program needs in order to run at all. */
const INHERITED =
  /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|LANG|LC_[A-Z]+|TZ|TMPDIR|TE?MP|PATHEXT|COMSPEC|SYSTEM(ROOT|DRIVE)|(LOCAL)?APPDATA|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|PROGRAMFILES)$/i

/** How much of a server's standard error is kept, in whole lines, so that no secret is cut in two. */
const KEPT = 1500

export const overStdio = Effect.fnUntraced(function* ({ args, command = "", cwd = ".", env }: Address) {
  const { name: place, spawn, workspace } = yield* Environment
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name)))
  const program = ChildProcess.make(command, args, {
    cwd: pathFrom(workspace, cwd),
    env: { ...inherited, ...env },
    forceKillAfter: "2 seconds"
  })
  const child = yield* Effect.mapError(spawn(program), ({ message, reason }) =>
    reason._tag === "NotFound"
      ? new Trouble({ message: `The command "${command}", or the directory to run it in, was not found` })
      : new Trouble({ message })
  )

  let said = ""
  const keep = (text: string) => {
    said += text
    if (said.length > KEPT) said = said.slice(-KEPT).replace(/^.*/, "")
  }
  const hearing = yield* Stream.decodeText(child.stderr).pipe(
    Stream.runForEach((text) => Effect.sync(() => keep(text))),
    Effect.ignore,
    Effect.forkScoped
  )
  const note = place === "local" ? "" : ` (It runs in the sandbox "${place}", which may hide what it needs.)`
  const heard = Effect.timeoutOption(Fiber.await(hearing), "200 millis")
  const lastWords = Effect.map(heard, () => said.trim() && said.trim() + note)

  // The transport would start the process itself, and throw its standard error away.
  const started = ChildProcessSpawner.makeHandle({ ...child, stderr: Stream.empty })
  const transport = yield* Effect.provideService(
    McpClient.stdio({ command: program, protocol }),
    ChildProcessSpawner.ChildProcessSpawner,
    ChildProcessSpawner.make(() => Effect.succeed(started))
  )
  return { transport, lastWords } satisfies Carrier
})

const VERSION = "mcp-protocol-version"

/** No redirect is followed and no span is made: either would take the headers somewhere else. */
export const overHttp = Effect.fnUntraced(function* (
  { authorize = identity, headers, url = "" }: Address,
  agreed: () => string | undefined
) {
  const { hasNetwork, name } = yield* Environment
  if (!hasNetwork) return yield* new Trouble({ message: `The sandbox "${name}" gives tools no network` })
  if (!/^https?:$/.test(URL.parse(url)?.protocol ?? ""))
    return yield* new Trouble({ message: 'Its "url" must be an address that starts with http:// or https://' })
  const { layerNodeHttp } = yield* Effect.promise(() => import("@effect/platform-node/NodeHttpClient"))
  const plain = yield* Effect.provideContext(HttpClient.HttpClient, yield* Layer.build(layerNodeHttp))
  const client = authorize(plain).pipe(
    HttpClient.mapRequest((request) => {
      const version = agreed()
      return version === undefined ? request : HttpClientRequest.setHeader(request, VERSION, version)
    }),
    HttpClient.transformResponse(Effect.provideService(HttpClient.TracerDisabledWhen, () => true))
  )
  const transport = yield* Effect.provideService(
    McpClient.http({ url, headers, protocol }),
    HttpClient.HttpClient,
    client
  )
  return { transport, lastWords: Effect.succeed("") } satisfies Carrier
})
