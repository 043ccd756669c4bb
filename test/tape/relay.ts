/** A loopback relay in front of the tests' PostgreSQL, which can spoil the next request. */
import { Effect } from "effect"
import { once } from "node:events"
import { connect, createServer } from "node:net"

/** The bytes of the Sync message that ends each request. */
const SYNC = 5

export const relayTo = Effect.fnUntraced(function* (target) {
  const url = new URL(target)
  const address = { host: url.hostname, port: Number(url.port), noDelay: true }
  const sockets = new Set()
  const counts = { requests: 0, spoiled: 0 }
  let fault

  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect(address)
    const cut = () => [client, upstream].forEach((socket) => socket.destroy())
    for (const socket of [client, upstream]) sockets.add(socket.on("error", cut).on("close", cut))
    let current
    client.on("data", (chunk) => {
      counts.requests++
      ;[current, fault] = [fault, undefined]
      if (current) counts.spoiled++
      upstream.write(current?.kind === "stalled" ? chunk.subarray(0, -SYNC) : chunk)
    })
    upstream.on("data", (chunk) => {
      if (current === undefined) client.write(chunk)
      else if (current.kind === "unanswered") void Effect.runPromise(current.meanwhile).then(cut)
      if (current) current = { kind: "silent" }
    })
  })
  yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
  const cutAll = Effect.sync(() => sockets.forEach((socket) => socket.destroy()))
  yield* Effect.addFinalizer(() =>
    Effect.andThen(
      Effect.sync(() => server.close()),
      cutAll
    )
  )
  url.host = `127.0.0.1:${server.address().port}`

  return {
    url: url.href,
    counts,
    cutAll,
    /** The server carries the request out. Then `meanwhile` runs, and the connection ends with no answer. */
    loseAnswer: (meanwhile = Effect.void) => void (fault = { kind: "unanswered", meanwhile }),
    /** The server gets all of the request but its end, as from a process that was frozen while it wrote. */
    stall: () => void (fault = { kind: "stalled" })
  }
})
