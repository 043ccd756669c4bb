/**
 * Importing this ends the process when it asks for a connection to anything but the mock model, which is at
 * `OPENAI_BASE_URL`. That is before any name is looked up. It exits, since a peer could catch an error and carry on.
 */
import { Socket } from "node:net"

const mock = new URL(process.env.OPENAI_BASE_URL ?? "").host
const { connect } = Socket.prototype

Socket.prototype.connect = function (this: Socket, ...args: Array<unknown>) {
  // `net.connect` passes its arguments on as one array.
  const [first, second] = args.flat()
  const { host, path, port }: { host?: unknown; path?: unknown; port?: unknown } =
    typeof first === "object" && first !== null ? first : { port: first, host: second }
  const wanted = typeof path === "string" ? path : `${String(host)}:${String(port)}`
  if (wanted === mock) return Reflect.apply(connect, this, args)
  console.error(`A connection to ${wanted} was asked for, and that is not the mock model.`)
  return process.exit(1)
}
