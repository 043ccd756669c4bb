/** The real `capstan gateway`, on SQLite in a folder of its own, and a client of it. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { Agent, type IncomingMessage, request } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { text } from "node:stream/consumers"
import type { Outcome, SessionEvent } from "../../src/builtin/http/index.ts"

const NODE = [...process.execArgv, "--expose-gc", "--import", import.meta.resolve("./probe.ts")]
const MAIN = join(import.meta.dirname, "../../src/cli/main.ts")

/** The gateway has answered, and not with a success. */
export class Refusal extends Error {}

export class Gateway {
  readonly #folder = realpathSync(mkdtempSync(join(tmpdir(), "capstan-load-")))
  readonly #token = randomUUID()
  /** It closes an idle connection well before the gateway would, so that no request is sent into that closing. */
  readonly #agent = new Agent({ keepAlive: true, timeout: 30_000 })
  readonly #baseUrl: string
  readonly #plugin: string | undefined
  readonly namespace = join(this.#folder, "work")
  readonly store = join(this.#folder, "tapes.db")
  #child: ChildProcess | undefined
  /** Requests wait for it, so none goes to the port of a gateway that has died. */
  #address: Promise<string>

  /** How often it has ended by itself. */
  crashes = 0

  /** With a plugin, it is started again whenever it ends, as a supervisor would do. */
  constructor(baseUrl: string, plugin?: string) {
    this.#baseUrl = baseUrl
    this.#plugin = plugin
    mkdirSync(this.namespace)
    // One client stands for all the users here, so it has the rate of all of them.
    writeFileSync(join(this.#folder, "config.toml"), "[gateway.limits]\nrate = 1000000\n")
    this.#address = this.#start()
    for (const signal of ["SIGINT", "SIGTERM"])
      process.once(signal, () => void this.close().then(() => process.exit(130)))
  }

  #start() {
    const args = [...NODE, MAIN, "gateway", "--port", "0", "--model", "openai:mock", "--base-url", this.#baseUrl]
    if (this.#plugin !== undefined) args.push("--plugin", this.#plugin)
    const env = { HOME: this.#folder, CAPSTAN_HOME: this.#folder, CAPSTAN_TOKEN: this.#token }
    const child = spawn(process.execPath, args, { cwd: this.namespace, env, stdio: ["ignore", 2, "pipe", "ipc"] })
    this.#child = child
    return new Promise<string>((resolve, reject) => {
      createInterface(child.stderr!).on("line", (line) => {
        if (line.startsWith("Listening on ")) resolve(line.slice("Listening on ".length))
        else if (this.#plugin === undefined && !/^(Channels|Stopping)/.test(line)) console.error(line)
      })
      child.on("exit", (status) => {
        const ended = new Refusal(`The gateway ended with status ${status}.`)
        if (!child.killed && this.#plugin !== undefined) {
          this.crashes++
          return resolve((this.#address = this.#start()))
        }
        reject(ended)
        if (!child.killed) (this.#address = Promise.reject(ended)).catch(() => {})
      })
    })
  }

  /** It gives the exit status. */
  async stop(signal: NodeJS.Signals) {
    const child = this.#child!
    if (child.kill(signal)) await once(child, "exit")
    return child.exitCode
  }

  /** `kill -9`, and a new process on the same store. */
  restart() {
    return (this.#address = this.stop("SIGKILL").then(() => this.#start()))
  }

  /** While the disk is "full", the kernel refuses the process every write to a file. It needs Linux's `prlimit`. */
  fillDisk(isFull: boolean) {
    execFileSync("prlimit", [`--pid=${this.#child!.pid}`, `--fsize=${isFull ? 0 : "unlimited"}:`])
  }

  async get<A>(path: string) {
    return JSON.parse(await text(await this.#request(path, {}))) as A
  }

  async metrics() {
    return text(await this.#request("/metrics", {}))
  }

  async memory() {
    this.#child!.send("measure")
    return (await once(this.#child!, "message"))[0] as NodeJS.MemoryUsage
  }

  async #request(path: string, headers: Record<string, string>, body?: object) {
    const sent = request((await this.#address) + path, {
      agent: this.#agent,
      method: body ? "POST" : "GET",
      headers: { ...headers, authorization: `Bearer ${this.#token}`, "content-type": "application/json" }
    })
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      sent.on("response", resolve).on("error", reject).end(JSON.stringify(body))
    )
    if (response.statusCode! >= 300) throw new Refusal(`${path}: ${response.statusCode} ${await text(response)}`)
    return response
  }

  /** The message's text is its key too. */
  async send(session: string, content: string, wait?: number) {
    const response = await this.#request("/messages", { "idempotency-key": content }, { session, content, wait })
    return JSON.parse(await text(response)) as { action: string; outcome?: Outcome }
  }

  async *events(session: string, after = "") {
    const response = await this.#request(`/events?session=${session}`, { "last-event-id": after })
    let rest = ""
    for await (const piece of response.setEncoding("utf8")) {
      const frames = (rest + String(piece)).split("\n\n")
      rest = frames.pop()!
      for (const frame of frames) {
        const data = /^data: (.*)$/m.exec(frame)?.[1]
        if (data !== undefined) yield { id: /^id: (.*)$/m.exec(frame)?.[1], event: JSON.parse(data) as SessionEvent }
      }
    }
  }

  async close() {
    this.#address = Promise.reject(new Refusal("The run is over."))
    this.#address.catch(() => {})
    await this.stop("SIGKILL")
    this.#agent.destroy()
    rmSync(this.#folder, { recursive: true, force: true })
  }
}
