/** The two ways to reach a server outside this process. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { identity } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as McpClient from "effect/ai/McpClient"
import type { McpClientError } from "effect/ai/McpClientError"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as Sse from "effect/encoding/Sse"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as ChildProcess from "effect/process/ChildProcess"
import * as ChildProcessSpawner from "effect/process/ChildProcessSpawner"
import { Environment } from "../../stage/index.ts"
import { pathFrom } from "../paths.ts"
import { parseJson } from "../../core/index.ts"
import { Trouble } from "./Connection.ts"
import type { Address } from "./variables.ts"

/** Takes what Effect's transports would drop. */
export interface Ear {
  /** A request or a notification from the server. */
  readonly hear: (message: { id?: unknown; method: string; params?: unknown }) => Effect.Effect<void>
  /** The server can no longer be heard. */
  readonly lost: Effect.Effect<void>
}

export interface Carrier {
  readonly transport: (
    protocol: McpClient.Transport["protocol"]
  ) => Effect.Effect<McpClient.Transport, McpClientError, Scope.Scope>
  /** What else the server has said, for when it fails. */
  readonly lastWords: Effect.Effect<string>
  /** Says whether the server can be heard between requests, having tried to arrange that. */
  readonly listen: (doListsChange: boolean) => Effect.Effect<boolean>
}

/** The longest message that Effect's transports take. */
const LONGEST = 16 * 2 ** 20

const messageIn = (text: string) => {
  const message = parseJson(text)
  return Predicate.isObject(message) && message.jsonrpc === "2.0" ? message : undefined
}

/** Gives the response in a line or event, with only the fields that a transport accepts. The rest goes elsewhere. */
const sort = (text: string, ear: Ear, other: (text: string) => void = () => {}): Effect.Effect<Array<string>> => {
  const whole = messageIn(text)
  if (Predicate.isString(whole?.method)) return Effect.as(ear.hear({ ...whole, method: whole.method }), [])
  // A log line with no line break of its own runs into the next message.
  const { id, result, error } = whole ?? messageIn(text.slice(text.search(/\{\s*"(jsonrpc|result|id)"/))) ?? {}
  if (Predicate.isNullish(id) || (result ?? error) === undefined) return Effect.sync(() => (other(text), []))
  return Effect.succeed([JSON.stringify({ jsonrpc: "2.0", id, ...(error ? { error } : { result }) })])
}

/** All that a server inherits: what a program needs in order to run at all. */
const INHERITED =
  /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|LANG|LC_[A-Z]+|TZ|TMPDIR|TE?MP|PATHEXT|COMSPEC|SYSTEM(ROOT|DRIVE)|(LOCAL)?APPDATA|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|PROGRAMFILES)$/i

/** How much of a server's standard error is kept, in whole lines, so that no secret is cut in two. */
const KEPT = 1500

export const overStdio = Effect.fnUntraced(function* ({ args, command = "", cwd = ".", env }: Address, ear: Ear) {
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

  const stdout = Stream.decodeText(child.stdout).pipe(
    Stream.mapAccum(
      () => "",
      (start, chunk) => {
        const lines = chunk.split("\n")
        lines[0] = start + lines[0]
        return lines.at(-1)!.length > LONGEST ? ["", lines] : [lines.pop()!, lines]
      }
    ),
    // The transport fails on a line that is too long, and says so.
    Stream.mapEffect((line) =>
      line.length > LONGEST ? Effect.succeed([line]) : sort(line, ear, (text) => keep(`${text}\n`))
    ),
    Stream.flattenIterable,
    Stream.map((line) => `${line}\n`),
    Stream.encodeText,
    Stream.ensuring(ear.lost)
  )
  // The transport would start the process itself, throw its standard error away, and give up at a log line.
  const started = ChildProcessSpawner.makeHandle({ ...child, stdout, stderr: Stream.empty })
  const transport = yield* Effect.provideService(
    McpClient.stdio({ command: program, protocol: McpProtocol.v2025_11_25 }),
    ChildProcessSpawner.ChildProcessSpawner,
    ChildProcessSpawner.make(() => Effect.succeed(started))
  )
  const carrier: Carrier = { transport: () => Effect.succeed(transport), lastWords, listen: () => Effect.succeed(true) }
  return carrier
})

const [VERSION, SESSION] = ["mcp-protocol-version", "mcp-session-id"]

const isEvents = ({ headers, status }: HttpClientResponse) =>
  status === 200 && /^text\/event-stream/i.test(headers["content-type"] ?? "")

/** The same response, with only the events that answer a request. */
const sorted = (response: HttpClientResponse, ear: Ear): HttpClientResponse => {
  if (!isEvents(response)) return response
  const events: Array<string> = []
  const parser = Sse.makeParser((event) => event._tag === "Event" && events.push(event.data), { maxEventSize: LONGEST })
  const stream = Stream.decodeText(response.stream).pipe(
    Stream.mapEffect((chunk) => {
      const tooLong = parser.feed(chunk)
      return tooLong ? Effect.fail(tooLong) : Effect.forEach(events.splice(0), (data) => sort(data, ear))
    }),
    Stream.map((responses) => responses.flat().reduce((text, data) => `${text}data: ${data}\n\n`, "")),
    Stream.encodeText
  )
  return new Proxy(response, { get: (target, key) => (key === "stream" ? stream : Reflect.get(target, key)) })
}

/** No redirect is followed and no span is made: either would take the headers somewhere else. */
export const overHttp = Effect.fnUntraced(function* (
  { authorize = identity, headers, url = "" }: Address,
  ear: Ear,
  agreed: () => string | undefined
) {
  const { hasNetwork, name } = yield* Environment
  if (!hasNetwork) return yield* new Trouble({ message: `The sandbox "${name}" gives tools no network` })
  if (!/^https?:$/.test(URL.parse(url)?.protocol ?? ""))
    return yield* new Trouble({ message: 'Its "url" must be an address that starts with http:// or https://' })
  const { layerNodeHttp } = yield* Effect.promise(() => import("@effect/platform-node/NodeHttpClient"))
  const plain = yield* Effect.provideContext(HttpClient.HttpClient, yield* Layer.build(layerNodeHttp))
  let session: string | undefined
  const client = authorize(plain).pipe(
    HttpClient.mapRequest((request) => {
      const version = agreed()
      return version === undefined ? request : HttpClientRequest.setHeader(request, VERSION, version)
    }),
    HttpClient.tap(({ headers }) => Effect.sync(() => (session = headers[SESSION] ?? session))),
    HttpClient.transformResponse(Effect.map((response) => sorted(response, ear))),
    HttpClient.transformResponse(Effect.provideService(HttpClient.TracerDisabledWhen, () => true))
  )

  // What belongs to no request comes on a stream of its own, which is opened again at the next need if it ends.
  const scope = yield* Effect.scope
  let opened: Deferred.Deferred<boolean> | undefined
  const keepOpen = Effect.fnUntraced(function* (isOpen: Deferred.Deferred<boolean>) {
    const asked = { ...headers, accept: "text/event-stream", ...(session && { [SESSION]: session }) }
    const response = yield* HttpClient.withScope(client).get(url, { headers: asked })
    yield* Deferred.succeed(isOpen, isEvents(response))
    if (!isEvents(response)) return
    yield* Effect.ignore(Stream.runDrain(response.stream))
    opened = undefined
    yield* ear.lost
  })
  const listen = Effect.fnUntraced(function* (doListsChange: boolean) {
    if (session === undefined && !doListsChange) return false
    if (opened !== undefined) return (yield* Deferred.isDone(opened)) && (yield* Deferred.await(opened))
    const isOpen = (opened = Deferred.makeUnsafe())
    const failed = () => Deferred.succeed(isOpen, false)
    yield* Effect.forkIn(Effect.catch(Effect.scoped(keepOpen(isOpen)), failed), scope)
    // Some servers hold the headers back until they have something to say.
    return yield* Effect.timeoutOrElse(Deferred.await(isOpen), { duration: 1000, orElse: () => Effect.succeed(false) })
  })
  const carrier: Carrier = {
    transport: (protocol) =>
      Effect.provideService(McpClient.http({ url, headers, protocol }), HttpClient.HttpClient, client),
    lastWords: Effect.succeed(""),
    listen
  }
  return carrier
})
