/** A stdio server that misbehaves to order. It notes each start and each call in the file that `log` names. */
import { appendFileSync, existsSync } from "node:fs"
import { createInterface } from "node:readline"

const { log, tools, revision = "2025-11-25", refuseWhile, isMute, banner } = JSON.parse(process.argv[2])
const note = (what) => appendFileSync(log, `${JSON.stringify(what)}\n`)
const text = (text) => ({ result: { content: [{ type: "text", text }] } })

note({ started: process.pid })
if (refuseWhile && existsSync(refuseWhile)) {
  console.error(`Cannot log in with ${process.env.TOKEN}`)
  process.exit(1)
}
if (banner) console.log(banner)

const actions = {
  crash: () => process.exit(1),
  hang: () => undefined,
  env: () => text(JSON.stringify(process.env)),
  gives: ({ result }) => ({ result }),
  refuses: () => ({ error: { code: -32602, message: "Not today" } })
}

const methods = {
  initialize: () => ({
    result: { protocolVersion: revision, capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } }
  }),
  ping: () => ({ result: {} }),
  "tools/list": () => ({ result: { tools } }),
  "tools/call": ({ name, arguments: given }) => {
    note({ called: name })
    return actions[name] ? actions[name](given) : text(JSON.stringify(given))
  },
  "notifications/cancelled": () => note({ cancelled: true })
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line)
  const answer = isMute ? undefined : methods[method]?.(params)
  if (answer) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }))
}
