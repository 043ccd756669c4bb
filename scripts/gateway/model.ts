/** A Chat Completions server on loopback. It answers TEXT with "re: TEXT", in two deltas. */
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"

export const replyTo = (text: string) => `re: ${text}`

const chunk = (content: string, finish_reason: string | null) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content }, finish_reason }] })}\n\n`

/** `pause` comes between the deltas. While `outage.isOn`, calls get 429 and 500 in turn. */
export const startModel = async (pause: (text: string) => Promise<void> = async () => {}) => {
  const calls = { all: 0, open: 0, peak: 0 }
  const outage = { isOn: false }
  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    calls.all++
    calls.peak = Math.max(calls.peak, ++calls.open)
    response.on("close", () => calls.open--)
    const answer = async (body: unknown) => {
      if (outage.isOn) return response.writeHead(calls.all % 2 === 0 ? 429 : 500).end("Down")
      const text = (body as { messages: Array<{ content: string }> }).messages.at(-1)!.content
      const reply = replyTo(text)
      response.writeHead(200, { "content-type": "text/event-stream" }).write(chunk(reply.slice(0, 4), null))
      await pause(text)
      return response.end(`${chunk(reply.slice(4), "stop")}data: [DONE]\n\n`)
    }
    json(request)
      .then(answer)
      .catch(() => response.destroy())
  })
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4_096 }), "listening")
  return {
    calls,
    outage,
    baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    close: () => server.close().closeAllConnections()
  }
}
