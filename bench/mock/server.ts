/** Serves the mock model on loopback, tells its parent where, and ends with it. */
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { reply, type Request } from "./reply.ts"

const server = createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
  json(request)
    .then((body) => reply(body as Request))
    .then(
      (events) => response.writeHead(200, { "content-type": "text/event-stream" }).end(events),
      ({ message }: Error) =>
        response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify({ error: { message } }))
    )
})

server.listen({ host: "127.0.0.1", port: 0, backlog: 8192 }, () =>
  process.send!(`http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`)
)
process.on("disconnect", () => process.exit())
