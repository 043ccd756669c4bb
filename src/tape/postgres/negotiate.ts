/**
 * A connection for `sslmode=prefer` and `allow`, which try with and without TLS. The driver cannot both leave a
 * certificate unverified and fall back, so it is given this stream, and takes it for a plain socket.
 */
import { once } from "node:events"
import { connect, isIP, type Socket } from "node:net"
import { Duplex } from "node:stream"
import { type ConnectionOptions, connect as connectTls } from "node:tls"
import { describe } from "../../core/Errors.ts"

interface Options {
  readonly host: string
  readonly port: number
  readonly tls: ConnectionOptions
  readonly isTlsFirst: boolean
  /** Is told why TLS failed with a server that offers it, before the attempt without TLS. */
  readonly onDowngrade: (why: string) => void
}

const SSL_REQUEST = Buffer.from([0, 0, 0, 8, 4, 210, 22, 47])

/** An ErrorResponse of class 28, which is how `pg_hba.conf` turns a connection away, and its message. */
const REJECTION = /^E.*\0C28...\0M([^\0]*)/s

/** A failure that the other kind of connection may not have. */
class Rejected extends Error {}

/** Sends a message, and gives the first bytes of the answer. The rest stay in the socket. */
const ask = (socket: Socket, message: Buffer) =>
  new Promise<Buffer>((resolve, reject) => {
    socket.on("error", reject).once("close", () => reject(new Error("Connection closed unexpectedly")))
    socket.once("data", (answer: Buffer) => (socket.pause(), resolve(answer)))
    socket.resume().write(message)
  })

/** Connects at the first write, which is the start-up message, and sends that again if the server rejects it. */
export const negotiate = ({ host, port, tls, isTlsFirst, onDowngrade }: Options): Duplex => {
  let socket: Socket | undefined

  const attempt = async (startup: Buffer, wantsTls: boolean, isLast: boolean) => {
    socket?.destroy()
    socket = connect({ host, port, noDelay: true })
    const offer = wantsTls ? (await ask(socket, SSL_REQUEST)).toString("latin1") : "N"
    if (offer === "S") {
      socket = connectTls({ ...tls, socket, host, ...(isIP(host) === 0 && { servername: host }) })
      await once(socket, "secureConnect").catch((cause) => Promise.reject(new Rejected(describe(cause))))
    } else if (offer !== "N") throw new Error("The server gave no valid answer to the request for TLS")
    const answer = await ask(socket, startup)
    const [, why] = REJECTION.exec(answer.toString()) ?? []
    // A server without TLS has had the plain attempt already.
    if (why !== undefined && !isLast && wantsTls === (offer === "S")) throw new Rejected(why)
    stream.push(answer)
    socket.on("data", (chunk) => stream.push(chunk) || socket?.pause())
    socket.on("error", (error) => stream.destroy(error)).on("close", () => stream.push(null))
    socket.resume()
  }

  const open = (startup: Buffer) =>
    attempt(startup, isTlsFirst, false).catch((error) => {
      if (!(error instanceof Rejected) || stream.destroyed) throw error
      if (isTlsFirst) onDowngrade(error.message)
      return attempt(startup, !isTlsFirst, true)
    })

  const stream: Duplex = new Duplex({
    allowHalfOpen: false,
    read: () => void socket?.resume(),
    write: (chunk: Buffer, _, done) => {
      if (socket === undefined) open(chunk).then(() => done(), done)
      else socket.write(chunk, done)
    },
    final: (done) => (socket === undefined || socket.destroyed ? done() : void socket.end(done)),
    destroy: (error, done) => (socket?.destroy(), done(error))
  })
  return stream
}
