import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer } from "effect"
import { IpNetwork } from "effect/net"
import { web } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { once } from "node:events"
import { createServer } from "node:http"
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib"
import { refusedAs } from "../../src/builtin/web/addresses.ts"
import { call, results, world } from "../harness.ts"

// These addresses go only to the pure rule. Every connection below is to a server that the test has started.
it.each([
  ["loopback", "127.0.0.1 127.255.255.255 ::1 0:0:0:0:0:0:0:1 ::ffff:127.0.0.1 ::FFFF:7f00:1 2002:7f00:1::"],
  ["private", "10.0.0.0 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 100.127.255.255 fc00:: fdff::1 fec0::1"],
  ["private", "::ffff:10.0.0.1 64:ff9b::192.168.0.1 2002:a00:1::808:808"],
  ["link-local", "169.254.169.254 fe80::1 febf::1 ::ffff:a9fe:a9fe 64:ff9b::a9fe:a9fe"],
  ["multicast", "224.0.0.1 239.255.255.255 ff02::1"],
  ["reserved", "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0 255.255.255.255 192.0.0.192 198.19.0.1 168.63.129.16 2001:db8::1"],
  ["reserved", "::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::a00:1 2001:0:808:808::80ff:fffe 100::1 5f00::1 fe00::1"],
  ["unreadable", "localhost 127.1 0177.0.0.1 2130706433 fe80::1%eth0 "],
  [undefined, "8.8.8.8 9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 169.255.0.0 223.255.255.255"],
  [undefined, "2606:4700::1111 2001:4860::8888 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::a00:1"]
])("the rule calls these %s: %s", (kind, addresses) => {
  for (const address of addresses.split(" ")) expect(refusedAs(address, []), address).toBe(kind)
})

it("the rule passes an allowed network, in each of its forms, and nothing beside it", () => {
  const allow = ["10.1.0.0/16", "fd00::/64"].map(IpNetwork.fromStringUnsafe)
  const kinds = ["10.1.2.3", "::ffff:10.1.2.3", "fd00::5", "10.2.0.0", "fd00:1::5"].map((each) =>
    refusedAs(each, allow)
  )
  expect(kinds).toEqual([undefined, undefined, undefined, "private", "private"])
})

const serve = (respond, host = "127.0.0.1") =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const server = createServer((request, response) => respond(response, request))
      await once(server.listen(0, host), "listening")
      const { port } = server.address()
      const site = { server, port, url: `http://${host}:${port}`, connections: 0 }
      server.on("connection", () => site.connections++)
      return site
    }),
    ({ server }) => Effect.sync(() => server.close().closeAllConnections())
  )

const fetched = (args, config = {}, host = []) => {
  const runtime = { config: { web: { allow: ["127.0.0.1/32"], ...config } } }
  const { provide, requests, run } = world({ plugins: [web], runtime, host, script: [call("web.fetch", args), "ok"] })
  return Effect.map(provide(run()), () => results(requests[1])[0])
}

const sending =
  (body, type = "text/html", headers = {}, status = 200) =>
  (response) =>
    response.writeHead(status, { "content-type": type, ...headers }).end(body)
const latin1 = (text) => Buffer.from(text, "latin1")
const packed = (encoding, body) => sending(body, "text/plain", { "content-encoding": encoding })
const redirect = (location) => sending("", "text/plain", { location }, 302)
const from = (respond, config = {}) => Effect.flatMap(serve(respond), ({ url }) => fetched({ url }, config))

it.live("HTML comes as Markdown, with whole links and without scripts, styles or inline images", () =>
  Effect.gen(function* () {
    const html = `<style>p{}</style><script>a<b</script><H1>Caf&eacute;</H1><p>See <a href="../b">this</a>.
      <img src="data:image/png;base64,AAAA"><svg><text>no</text></svg><table><tr><th>a<tr><td>1</table><pre><code>x &lt; y</code></pre>`
    const { url } = yield* serve(sending(html))
    expect((yield* fetched({ url: `${url}/docs/a/` })).content).toBe(
      `# Café\n\nSee [this](${url}/docs/b).\n\n| a |\n| --- |\n| 1 |\n\n\`\`\`\nx < y\n\`\`\``
    )
  })
)

it.live.each([
  ["JSON", sending('{"a":"<b>"}', "application/ld+json"), '{"a":"<b>"}'],
  ["a charset", sending(Buffer.from("café", "latin1"), 'Text/HTML; Charset="ISO-8859-1"'), "café"],
  ["a meta charset", sending(latin1('<meta charset="latin1"><p>\x93café\x94')), "“café”"],
  [
    "an http-equiv",
    sending(latin1('<META http-equiv=Content-Type content="text/html; charset=sjis"><p>\x93\xfa')),
    "日"
  ],
  ["a late meta", sending(latin1(`<!--${"-x".repeat(900)}--><meta charset=koi8-r><p>\xc4\xc1`)), "да"],
  ["a meta in a comment", sending("<!-- <meta charset=koi8-r> --><p>é"), "é"],
  ["a header that beats its meta", sending("<meta charset=koi8-r><p>é", "text/html; charset=utf-8"), "é"],
  ["a BOM that beats its header", sending(Buffer.from("\uFEFFé", "utf16le"), "text/plain; charset=latin1"), "é"],
  ["a misspelt header", sending(latin1("<meta charset=koi8-r><p>\xc4\xc1"), "text/html; charset=none"), "да"],
  ["no charset", sending(latin1("<p>café")), "café"],
  ["one broken byte", sending(Buffer.concat([Buffer.from("é"), latin1("\xff")])), "é\uFFFD"],
  [
    "an XML declaration",
    sending(latin1('<?xml version="1.0" encoding="koi8-r"?>\xc4'), "text/xml"),
    expect.stringMatching(/>д$/)
  ],
  ["a BOM", sending("\uFEFFa", "text/plain"), "a"],
  ["no type", (response) => response.end("a"), "a"],
  ["nothing", sending(""), "[The page has no text.]"],
  ["gzip", packed("GZIP", gzipSync("a")), "a"],
  ["deflate", packed("deflate", deflateSync("a")), "a"],
  ["brotli", packed("br", brotliCompressSync("a")), "a"]
])("a page with %s is read", ([, respond, content]) =>
  Effect.map(from(respond), (result) => expect(result).toMatchObject({ status: "ok", content }))
)

const endless = (response) => response.write("a".repeat(1000), (error) => error || setImmediate(endless, response))

it.live.each([
  [
    "an error",
    sending("<p>Gone <b>away</b>", "text/html", {}, 404),
    /^The server answered 404 Not Found.\nGone \*\*away/
  ],
  ["an image", sending("PNG", "image/png"), /"image\/png", which cannot be read/],
  ["an unknown charset", sending("a", "text/plain; charset=klingon"), /klingon/],
  ["an unknown encoding", packed("lzma", "a"), /unknown encoding "lzma"/],
  ["broken gzip", packed("gzip", "not gzip"), /incorrect header/],
  ["no end", endless, /larger than the limit of 5000 bytes/],
  ["much, compressed", packed("gzip", gzipSync("a".repeat(1e6))), /larger than the limit/],
  ["little, in much", packed("gzip", Buffer.concat(Array(500).fill(gzipSync("")))), /larger than the limit/],
  ["a cut", (response) => response.write("a", () => response.destroy()), /could not be fetched: aborted/],
  ["no answer", (response) => response.destroy(), /could not be fetched: socket hang up/],
  ["a loop", redirect("/"), /more than 10 times/],
  ["a redirect to another scheme", redirect("data:,a"), /"data:,a" is not a URL that starts with http/]
])("a page with %s gives an error that says so", ([, respond, message]) =>
  Effect.map(from(respond, { bytes: 5000 }), (result) =>
    expect(result).toMatchObject({ status: "error", content: expect.stringMatching(message) })
  )
)

it.live.each([
  ["headers", () => {}],
  ["body", (response) => response.write("a")]
])("a wait for the %s ends, with its connection, at the time limit or with the turn", ([, respond]) =>
  Effect.gen(function* () {
    const { server, url } = yield* serve(respond)
    const turn = yield* Effect.forkChild(fetched({ url }))
    const [{ socket }] = yield* Effect.promise(() => once(server, "request"))
    const closed = new Promise((resolve) => socket.on("close", resolve))
    yield* Fiber.interrupt(turn)
    yield* Effect.promise(() => closed)
    expect((yield* fetched({ url }, { timeout: 0.1 })).content).toBe("The page took longer than the limit of 0.1 s.")
  })
)

it.live("a long page comes in parts that add up to it", () =>
  Effect.gen(function* () {
    const lines = Array.from({ length: 5000 }, (_, at) => `${at} 😀😀😀`)
    const { url } = yield* serve(sending(lines.map((line) => `<p>${line}</p>`).join("")))
    let text = ""
    for (let offset = 0; !Number.isNaN(offset);) {
      const { content } = yield* fetched({ url, offset }, { characters: 20_001 })
      const [part, next] = content.split(/\n\n\[There is more. Read on with offset (\d+).]$/)
      expect(part.length).toBeLessThanOrEqual(20_001)
      text += part
      offset = Number(next)
    }
    expect(text).toBe(lines.join("\n\n"))
    expect((yield* fetched({ url, offset: 1e6 })).content).toMatch(`has ${text.length} characters`)
  })
)

it.live("a redirect is followed and named, also by a host's name", () =>
  Effect.gen(function* () {
    const moved = redirect(Buffer.from("/é").toString("latin1"))
    const { port } = yield* serve((response, { url }) => (url === "/" ? moved(response) : response.end(url)))
    const url = `http://localhost:${port}`
    expect((yield* fetched({ url })).content).toBe(`[Redirected to ${url}/%C3%A9]\n\n/%C3%A9`)
  })
)

it.live("loopback is refused by default, however it is spelled, before any connection", () =>
  Effect.gen(function* () {
    const site = yield* serve(sending("secret"))
    for (const host of ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]) {
      for (const scheme of ["http", "https"]) {
        const { content } = yield* fetched({ url: `${scheme}://${host}:${site.port}` }, { allow: undefined })
        expect(content).toMatch(/is loopback, and is not in the web plugin's "allow" list/)
      }
    }
    expect((yield* fetched({ url: `http://me:word@127.0.0.1:${site.port}` })).content).toMatch(/user name/)
    expect(site.connections).toBe(0)
  })
)

// Only Linux answers on the whole of 127.0.0.0/8.
it.live.skipIf(process.platform !== "linux")("the rule holds after a redirect", () =>
  Effect.gen(function* () {
    const inner = yield* serve(sending("secret"))
    for (const target of [inner.url, `http://localhost:${inner.port}`]) {
      const { url } = yield* serve(redirect(target), "127.0.0.2")
      expect((yield* fetched({ url }, { allow: ["127.0.0.2/32"] })).content).toMatch(/is loopback/)
    }
    expect(inner.connections).toBe(0)
  })
)

it.live("nothing is fetched where the Environment has no network", () =>
  Effect.gen(function* () {
    const site = yield* serve(sending("a"))
    const box = Layer.succeed(Environment, { name: "box", workspace: "/", hasNetwork: false })
    expect((yield* fetched({ url: site.url }, {}, [box])).content).toBe('The environment "box" has no network.')
    expect(site.connections).toBe(0)
  })
)

it.live("a network that cannot be read stops the runtime from opening", () =>
  Effect.map(Effect.flip(fetched({ url: "" }, { allow: ["intranet"] })), ({ message }) =>
    expect(message).toMatch(/"web".*an address and prefix length/)
  )
)
