/** One page of a URL's text, with HTML as Markdown. */
// oxlint-disable-next-line typescript/triple-slash-reference -- The package has no types of its own.
/// <reference path="./html-encoding-sniffer.d.ts" />
import { streamHtmlToMarkdown } from "@mdream/js"
import * as Effect from "effect/Effect"
import type { IpNetwork } from "effect/net/IpNetwork"
import sniffEncoding from "html-encoding-sniffer"
import { isUtf8 } from "node:buffer"
import { type IncomingMessage, STATUS_CODES } from "node:http"
import { setImmediate } from "node:timers/promises"
import { MIMEType } from "node:util"
import { clip } from "../../core/index.ts"
import { bodyOf, open } from "./download.ts"
import { refuse } from "./WebError.ts"

const HTML = /^(text\/html|application\/xhtml\+xml)$/
const TEXT = /^text\/|[/+](json|xml|yaml|toml|javascript|x-ndjson|x-sh|x-yaml)$/
const NOISE = ["svg", 'img[src^="data:"]']
const SLICE = 16_384
const EXCERPT = 1000

interface Limits {
  readonly allow: ReadonlyArray<IpNetwork>
  readonly bytes: number
  readonly characters: number
}

/** A slice at a time, so that other fibers run and the time limit holds. */
async function* slicesOf(html: string, signal: AbortSignal) {
  for (let at = 0; at < html.length; at += SLICE) yield await setImmediate(html.slice(at, at + SLICE), { signal })
}

/** It stops once it has more than `enough` characters. */
const markdownOf = (html: string, url: URL, enough: number) =>
  Effect.tryPromise({
    try: async (signal) => {
      const options = { origin: url.href, plugins: { filter: { exclude: NOISE } } }
      let markdown = ""
      for await (const piece of streamHtmlToMarkdown(ReadableStream.from(slicesOf(html, signal)), options)) {
        if ((markdown += piece).length > enough) return markdown
      }
      return markdown.trimEnd()
    },
    catch: (cause) => refuse(`The page's HTML could not be read: ${String(cause)}`)
  })

/** A browser heeds a late `<meta>` by reading the page again, so this looks further than the standard's first 1,024 bytes. */
const PRESCAN_BYTES = 65_536

/** The HTML standard's rule: a byte order mark, then the header, then what the page says of itself, then a guess. */
const encodingOf = (body: Buffer, type: string, charset: string | undefined) => {
  const looksUtf8 = isUtf8(body) || /[^\0-\x7F\uFFFD]/.test(body.toString())
  const given = { transportLayerEncodingLabel: charset, defaultEncoding: looksUtf8 ? "UTF-8" : "windows-1252" }
  if (HTML.test(type)) return sniffEncoding(body, { ...given, maxPrescanBytes: PRESCAN_BYTES })
  if (/[/+]xml$/.test(type)) return sniffEncoding(body, { ...given, xml: true })
  // Other text cannot name its own, so a name in the header that is not known is an error.
  return sniffEncoding(body, { ...given, defaultEncoding: charset ?? given.defaultEncoding, maxPrescanBytes: 0 })
}

const textOf = Effect.fnUntraced(function* (response: IncomingMessage, url: URL, bytes: number, enough: number) {
  const header = response.headers["content-type"] ?? "text/plain"
  const unreadable = refuse(`The page is of the type ${JSON.stringify(header)}, which cannot be read as text.`)
  const { essence: type, params } = yield* Effect.try({ try: () => new MIMEType(header), catch: () => unreadable })
  if (!TEXT.test(type)) return yield* unreadable
  const body = yield* bodyOf(response, bytes)
  const encoding = encodingOf(body, type, params.get("charset") ?? undefined)
  const decoder = yield* Effect.try({
    try: () => new TextDecoder(encoding),
    catch: () => refuse(`The page is in the character set ${JSON.stringify(encoding)}, which cannot be read.`)
  })
  // Unless it is a stream, some versions of Node decode windows-1252 as Latin-1, and lose its quotes and its euro.
  const text = decoder.decode(body, { stream: true }) + decoder.decode()
  return HTML.test(type) ? yield* markdownOf(text, url, enough) : text
})

export const page = Effect.fnUntraced(function* (given: string, offset: number, { allow, bytes, characters }: Limits) {
  const { redirects, response, url } = yield* open(given, allow)
  const { statusCode = 0 } = response
  if (statusCode >= 300) {
    const body = yield* Effect.orElseSucceed(textOf(response, url, bytes, EXCERPT), () => "")
    const status = `${statusCode} ${STATUS_CODES[statusCode] ?? ""}`.trim()
    return yield* refuse(`The server answered ${status}.\n${clip(body, EXCERPT)}`.trimEnd())
  }
  const text = yield* textOf(response, url, bytes, offset + characters)
  if (offset > 0 && offset >= text.length) {
    return yield* refuse(`The page has ${text.length} characters, so none is at ${offset}.`)
  }
  const shown = clip(text.slice(offset), characters).toWellFormed()
  const next = offset + shown.length
  return [
    redirects > 0 ? `[Redirected to ${url.href}]\n\n` : "",
    shown || "[The page has no text.]",
    next < text.length ? `\n\n[There is more. Read on with offset ${next}.]` : ""
  ].join("")
}, Effect.scoped)
