/** A Chat Completions server on loopback. For each message it calls `charge` once, whatever comes of that, and answers. */
import { EventEmitter, once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { setTimeout } from "node:timers/promises"

const THINKING_MILLIS = 100

/** What a runner is told while it is frozen. It must reach no tape and no tool. */
export const STALE = "stale"

export const replyTo = (text: string) => `re: ${text}`

interface Request {
  readonly messages: ReadonlyArray<{ readonly role: string; readonly content: string }>
}

const body = (text: string, isCharged: boolean) => {
  const call = { index: 0, id: "c", function: { name: "charge", arguments: JSON.stringify({ order: text }) } }
  const choice = isCharged
    ? { delta: { content: replyTo(text) }, finish_reason: "stop" }
    : { delta: { tool_calls: [call] }, finish_reason: "tool_calls" }
  return `data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\ndata: [DONE]\n\n`
}

export const startModel = async () => {
  /** By runner: what to do at its next call, before that gets a stale reply. */
  const traps = new Map<string, () => void>()
  const calls = new EventEmitter()
  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    const runner = request.url!.split("/")[1]!
    const answer = async ({ messages }: Request) => {
      const at = messages.findLastIndex(({ role }) => role === "user")
      const trap = traps.get(runner)
      traps.delete(runner)
      trap?.()
      calls.emit(runner)
      await setTimeout(THINKING_MILLIS)
      const reply = body(trap ? STALE : messages[at]!.content, at < messages.length - 1)
      response.writeHead(200, { "content-type": "text/event-stream" }).end(reply)
    }
    json(request)
      .then((given) => answer(given as Request))
      .catch(() => response.destroy())
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  return {
    urlFor: (runner: string) => `http://127.0.0.1:${(server.address() as AddressInfo).port}/${runner}/v1`,
    /** Does this when the runner next calls, which is while it holds a session's lease. */
    midTurn: (runner: string, act: () => void) =>
      new Promise<void>((resolve) => traps.set(runner, () => (act(), resolve()))),
    nextCall: (runner: string) => once(calls, runner),
    close: () => server.close().closeAllConnections()
  }
}
