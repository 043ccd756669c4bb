/** Measures one subject of one benchmark, and sends the figure to its parent. */
import { subscribe } from "node:diagnostics_channel"
import type { Socket } from "node:net"
import { benchmarks } from "./benchmarks/index.ts"

const [name = "", subject = "", baseUrl = "", folder = ""] = process.argv.slice(2)
const mock = new URL(baseUrl).host

// It exits, since a peer could catch an error and carry on.
subscribe("net.client.socket", (message) => {
  ;(message as { socket: Socket }).socket.on("connectionAttempt", (address, port) => {
    if (`${address}:${port}` === mock) return
    console.error(`${subject} tried to connect to ${address}:${port}, which is not the mock model.`)
    process.exit(1)
  })
})
process.on("disconnect", () => process.exit(1))

process.send!(await benchmarks[name]!.measure(subject, { baseUrl, folder }), () => process.exit(0))
