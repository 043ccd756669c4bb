/** Gets a URL. Each connection goes to an address that the rule has passed, with no second look-up and no proxy. */
import * as Effect from "effect/Effect"
import type { IpNetwork } from "effect/net/IpNetwork"
import { lookup } from "node:dns"
import * as http from "node:http"
import * as https from "node:https"
import { isIP, type LookupFunction } from "node:net"
import { pipeline, Readable, type Transform } from "node:stream"
import { buffer } from "node:stream/consumers"
import { createBrotliDecompress, createUnzip } from "node:zlib"
import { clip } from "../../core/index.ts"
import { refusedAs } from "./addresses.ts"
import { refuse, WebError } from "./WebError.ts"

const MOST_REDIRECTS = 10
const REDIRECTS = new Set([301, 302, 303, 307, 308])

const HEADERS = {
  accept: "text/markdown, text/html;q=0.9, */*;q=0.5",
  "accept-encoding": "gzip, br",
  "user-agent": "capstan"
}

const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress]
])

/** When each address of a name fails, Node's error has a code and no message. */
const failure = (cause: unknown) => {
  if (cause instanceof WebError) return cause
  const { code, message } = cause as NodeJS.ErrnoException
  return refuse(`The page could not be fetched: ${message || code}`)
}

/** It does not say which address a name has. */
const forbidden = (host: string, kind: string | undefined) =>
  refuse(`The address of ${host} is ${kind}, and is not in the web plugin's "allow" list.`)

const lookupAmong =
  (allow: ReadonlyArray<IpNetwork>): LookupFunction =>
  (host, options, done) =>
    lookup(host, { ...options, all: true }, (error, found) => {
      if (error) return done(error, [])
      const passed = found.filter(({ address }) => refusedAs(address, allow) === undefined)
      const [first] = passed
      if (first === undefined) return done(forbidden(host, refusedAs(found[0]?.address ?? "", allow)), [])
      return options.all ? done(null, passed) : done(null, first.address, first.family)
    })

const urlOf = (text: string, base?: URL) => {
  const url = URL.parse(text, base?.href)
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    return Effect.fail(refuse(`${JSON.stringify(clip(text, 200))} is not a URL that starts with http:// or https://.`))
  }
  return url.username || url.password
    ? Effect.fail(refuse("A URL with a user name or a password is not fetched."))
    : Effect.succeed(url)
}

const get = Effect.fnUntraced(function* (url: URL, allow: ReadonlyArray<IpNetwork>) {
  // Node looks up names only. The URL has put any other spelling of an address in its usual form.
  const host = url.hostname.replace(/^\[|\]$/g, "")
  const kind = isIP(host) ? refusedAs(host, allow) : undefined
  if (kind !== undefined) return yield* forbidden(host, kind)
  const options = { agent: false, headers: HEADERS, lookup: lookupAmong(allow), signal: yield* Effect.abortSignal }
  return yield* Effect.callback<http.IncomingMessage, WebError>((resume) => {
    const client = url.protocol === "https:" ? https : http
    client
      .get(url, options, (response) => resume(Effect.succeed(response)))
      .on("error", (cause) => resume(Effect.fail(failure(cause))))
  })
})

/** The first response that is no redirect, and where it came from. It is open until the scope closes. */
export const open = Effect.fnUntraced(function* (text: string, allow: ReadonlyArray<IpNetwork>) {
  let url = yield* urlOf(text)
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const response = yield* get(url, allow)
    const { location } = response.headers
    if (!REDIRECTS.has(response.statusCode ?? 0) || location === undefined) return { url, response, redirects }
    response.destroy()
    // Node reads a header as Latin-1, and servers write this one in UTF-8.
    url = yield* urlOf(Buffer.from(location, "latin1").toString(), url)
  }
  return yield* refuse(`The page redirects more than ${MOST_REDIRECTS} times.`)
})

async function* atMost(most: number, chunks: AsyncIterable<Buffer>) {
  let size = 0
  for await (const chunk of chunks) {
    if ((size += chunk.length) > most) throw refuse(`The page is larger than the limit of ${most} bytes.`)
    yield chunk
  }
}

/** The body, which may have `most` bytes both as it is sent and when it is decompressed. */
export const bodyOf = (response: http.IncomingMessage, most: number) => {
  const encoding = response.headers["content-encoding"]?.toLowerCase() || "identity"
  const decoder = DECODERS.get(encoding)
  if (!decoder && encoding !== "identity")
    return Effect.fail(refuse(`The page is in the unknown encoding "${encoding}".`))
  const sent = atMost(most, response)
  // The pipeline's error reaches whoever reads it.
  const chunks = Readable.from(
    decoder
      ? atMost(
          most,
          pipeline(Readable.from(sent), decoder(), () => {})
        )
      : sent
  )
  return Effect.tryPromise({ try: () => buffer(chunks), catch: failure })
}
