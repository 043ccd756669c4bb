/** A stdio server that misbehaves to order. It notes each start and each call in the file that `log` names. */
import { appendFileSync, existsSync } from "node:fs"
import { createInterface } from "node:readline"

const {
  log,
  tools,
  revision = "2025-11-25",
  refuseWhile,
  isMute,
  banner,
  hasBrokenPrompts,
  many = 0
} = JSON.parse(process.argv[2])
const note = (what) => appendFileSync(log, `${JSON.stringify(what)}\n`)
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }))
const text = (text) => ({ result: { content: [{ type: "text", text }] } })

for (let n = 0; n < many; n++) {
  const inputSchema = { type: "object", properties: { id: { type: "string", description: "The id of the record." } } }
  tools.push({ name: `area${n}.get`, description: `Gets the records of shelf ${n}.`, inputSchema })
}

note({ started: process.pid })
if (refuseWhile && existsSync(refuseWhile)) {
  console.error(`Cannot log in with ${process.env.TOKEN}`)
  process.exit(1)
}
if (banner) process.stdout.write(banner)

const actions = {
  crash: () => process.exit(1),
  hang: () => undefined,
  env: () => text(JSON.stringify(process.env)),
  grow: (tool) => {
    tools.push(tool)
    send({ method: "notifications/tools/list_changed" })
    return text("Grown")
  },
  /** It takes a step at each signal. */
  steps: ({ from = 0 }, id, { progressToken }) => {
    let progress = from
    const step = () =>
      ++progress > 3
        ? send({ id, ...text("Done") })
        : send({ method: "notifications/progress", params: { progressToken, progress, total: 3, message: "Busy" } })
    process.on("SIGUSR2", step)
    step()
  },
  asks: (params, id) => send({ id: `for ${id}`, method: "elicitation/create", params }),
  gives: ({ result }) => ({ result }),
  refuses: () => ({ error: { code: -32602, message: "Not today" } })
}

const methods = {
  initialize: () => ({
    result: {
      protocolVersion: revision,
      capabilities: { tools: {}, prompts: hasBrokenPrompts && {} },
      serverInfo: { name: "s", version: "1" }
    }
  }),
  ping: () => ({ result: {} }),
  "tools/list": () => (note({ listed: true }), { result: { tools } }),
  "prompts/list": () => ({ error: { code: -32603, message: "No prompts today" } }),
  "tools/call": ({ name, arguments: given, _meta }, id) => {
    note({ called: name })
    return actions[name] ? actions[name](given, id, _meta) : text(JSON.stringify(given))
  },
  "notifications/cancelled": () => note({ cancelled: true })
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params, ...reply } = JSON.parse(line)
  if (String(id).startsWith("for ")) {
    note({ answered: reply.result })
    send({ id: Number(id.slice(4)), ...text(JSON.stringify(reply.result ?? reply.error)) })
  }
  const answer = isMute ? undefined : methods[method]?.(params, id)
  if (answer) send({ id, ...answer })
}
