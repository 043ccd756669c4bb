import { HttpAgent } from "@ag-ui/client"
import { Effect, Latch, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin } from "effect-capstan"
import { Wait } from "effect-capstan/agent"
import { ProviderError, textOf } from "effect-capstan/core"
import * as Http from "effect-capstan/http"
import { expect, it } from "vitest"
import { desk } from "../../channel/desk.ts"
import { call, reply } from "../../harness.ts"
import { site } from "./site.ts"

const connect = (url) => {
  const agent = new HttpAgent({ url: `${url}/ag-ui`, threadId: "s", headers: { authorization: "default" } })
  const run = async (parameters = {}, hear = (_event) => {}) => {
    const events = []
    const onEvent = ({ event }) => {
      events.push(event)
      hear(event)
    }
    await agent.runAgent(parameters, { onEvent })
    return events
  }
  const say = (content, hear?) => (
    agent.addMessage({ id: `m${agent.messages.length}`, role: "user", content }),
    run({}, hear)
  )
  const said = () =>
    agent.messages.map(({ role, content, toolCalls }) => `${role} ${toolCalls?.[0].function.name ?? content}`)
  return { agent, run, say, said }
}

it("holds a conversation with tools, and takes each message of the history once", () => {
  const d = desk()
  return site(d, async ({ url }, run) => {
    const { say, said } = connect(url)
    await run(d.release)
    await say("a")
    await say("hold")
    expect(said()).toEqual([
      "user a",
      "assistant re: a",
      "user hold",
      "assistant hold",
      "tool held",
      "assistant re: held"
    ])
    expect(d.requests.at(-1).messages.filter(({ role }) => role === "user")).toHaveLength(2)
  })
})

it.for([
  [{ status: "resolved", payload: { approved: true } }, [1]],
  [{ status: "cancelled" }, []]
])("ends a run with an interrupt, and resumes with %j", ([entry, paid]) => {
  const d = desk()
  return site(d, async ({ url }) => {
    const { agent, run, say } = connect(url)
    const { outcome } = (await say("pay")).at(-1)
    expect(outcome).toMatchObject({ type: "interrupt", interrupts: [{ message: "Sure?", metadata: { name: "pay" } }] })
    const events = await run({ resume: [{ interruptId: outcome.interrupts[0].id, ...entry }] })
    expect(events.at(-1)).toMatchObject({ type: "RUN_FINISHED", outcome: { type: "success" } })
    expect(agent.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant"])
    expect(d.paid).toEqual(paid)
  })
})

it("streams reasoning and text, and takes back an attempt that broke off", () => {
  const heard = Latch.makeUnsafe()
  const broken = Stream.concat(
    Stream.make({ kind: "reasoning", delta: "hm" }, { kind: "text", delta: "wrong" }),
    Stream.fromEffect(
      Effect.andThen(heard.await, new ProviderError({ reason: "network", message: "No", retryAfterMs: 1 }))
    )
  )
  const attempts = [broken, Stream.make({ kind: "text", delta: "ri" }, reply([{ type: "text", text: "right" }]))]
  return site(desk({ script: attempts }), async ({ url }) => {
    const { say, said } = connect(url)
    const events = await say("a", ({ delta }) => delta === "wrong" && heard.openUnsafe())
    expect(events.map(({ type }) => type)).toContain("REASONING_MESSAGE_CONTENT")
    expect(said().filter((line) => !line.startsWith("reasoning"))).toEqual(["user a", "assistant right"])
  })
})

it("passes an image on, and ends a failed turn with RUN_ERROR", () => {
  const d = desk({ script: [Stream.fail(new ProviderError({ reason: "invalid-request", message: "No images" }))] })
  return site(d, async ({ url }) => {
    const image = { type: "image", source: { type: "data", value: "aGk=", mimeType: "image/png" } }
    const events = await connect(url).say([image])
    expect(events.at(-1)).toMatchObject({ type: "RUN_ERROR", message: expect.stringContaining("No images") })
    expect(d.requests[0].messages[0].content).toEqual([{ type: "image", mediaType: "image/png", data: "aGk=" }])
  })
})

it("finishes a run that is cancelled, and refuses one with nothing to do", () => {
  const d = desk()
  return site(d, async ({ call, url }, run) => {
    const running = connect(url).say("hold")
    await run(d.held)
    await call("/cancel", { session: "s" })
    expect((await running).at(-1)).toMatchObject({ type: "RUN_FINISHED", outcome: { type: "cancelled" } })
    const empty = { threadId: "s", runId: "r", messages: [], tools: [], context: [] }
    expect(await call("/ag-ui", empty)).toMatchObject({ code: 400, message: expect.stringContaining("user's message") })
  })
})

const lastSeen = (d) => d.requests.at(-1).messages.map(({ content }) => textOf(content))

it("gives a run that is sent again its old answer, and a new run a new one", () => {
  const d = desk({ script: ["1", "2"] })
  return site(d, async ({ url }) => {
    const { agent, run, said } = connect(url)
    const answers = []
    for (const runId of ["r1", "r1", "r2", "r2"]) {
      agent.setMessages([{ id: "m", role: "user", content: "a" }])
      await run({ runId })
      answers.push(said()[1])
    }
    expect([answers, lastSeen(d)]).toEqual([["assistant 1", "assistant 1", "assistant 2", "assistant 2"], ["a"]])
  })
})

it.for(["m2", "fresh"])("shows the model only the new version of a message, whose id is %s", (id) => {
  const d = desk()
  return site(d, async ({ url }) => {
    const { agent, run, say } = connect(url)
    for (const text of ["a", "b", "c"]) await say(text)
    agent.setMessages([...agent.messages.slice(0, 2), { id, role: "user", content: "d" }])
    expect(await run()).toContainEqual(expect.objectContaining({ type: "CUSTOM", name: "rewound" }))
    expect(lastSeen(d)).toEqual(["a", "re: a", "d"])
    agent.setMessages([{ id: "alone", role: "user", content: "e" }])
    await run()
    expect(lastSeen(d)).toEqual(["a", "re: a", "d", "re: d", "e"])
    agent.setMessages([{ id: "first", role: "user", content: "f" }])
    for (const _ of [1, 2]) {
      const messages = [...agent.messages]
      await run({ runId: "r", forwardedProps: { wholeHistory: true } })
      agent.setMessages(messages)
    }
    expect([lastSeen(d), d.requests.length]).toEqual([["f"], 6])
  })
})

const paint = {
  name: "paint",
  description: "Paints the page.",
  parameters: { type: "object", properties: { colour: { type: "string" } }, required: ["colour"] }
}

it("lends the model the client's tools and context, and takes their results in another process", async () => {
  const calls = ["red", "blue"].map((colour) => ({
    type: "tool_call",
    id: colour,
    name: "paint",
    arguments: JSON.stringify({ colour })
  }))
  const d = desk({ script: [Stream.make(reply(calls)), "painted", "plain"] })
  const lent = { tools: [paint, { ...paint, name: "pay" }], context: [{ description: "Page", value: "/orders" }] }
  const [messages, [first, second]] = await site(d, async ({ url }) => {
    const { agent, run } = connect(url)
    agent.addMessage({ id: "m", role: "user", content: "a" })
    const { outcome } = (await run(lent)).at(-1)
    return [agent.messages, outcome.pendingToolCallIds]
  })
  expect(d.requests[0].tools.filter(({ description }) => description === paint.description)).toEqual([paint])
  expect(lastSeen(d).at(-1)).toContain("Page: /orders")
  await site(d, async ({ url }) => {
    const { agent, run, said, say } = connect(url)
    agent.setMessages([
      ...messages,
      { id: "t1", role: "tool", toolCallId: first, content: "red now" },
      { id: "t2", role: "tool", toolCallId: second, content: "", error: "No blue" }
    ])
    await run(lent)
    expect(said()).toEqual(["user a", "assistant paint", "tool red now", "tool ", "assistant painted"])
    expect(d.requests[1].messages.filter(({ role }) => role === "tool")).toMatchObject([
      { status: "ok", content: "red now" },
      { status: "error", content: expect.stringContaining("No blue") }
    ])
    await say("b")
    expect(JSON.stringify(d.requests[2].tools) + lastSeen(d)).not.toMatch(/Paints|orders/)
  })
})

it("holds the client's tools to the agent's rights", () => {
  const d = desk({ script: [call("paint", { colour: "red" }), "no"], agent: { rights: ["pay"] } })
  return site(d, async ({ url }) => {
    const { agent, run } = connect(url)
    agent.addMessage({ id: "m", role: "user", content: "a" })
    expect((await run({ tools: [paint] })).at(-1).outcome).toEqual({ type: "success" })
    expect(d.requests[0].tools.map(({ name }) => name)).toEqual(["pay"])
    expect(d.requests[1].messages.at(-1).status).toBe("denied")
  })
})

const paints = ({ messages }) => (messages.at(-1).content === "paint" ? call("paint", { colour: "red" }) : "ok")
const resultFor = (toolCallId) => ({ id: "t", role: "tool", toolCallId, content: "red now" })

it("gives a result that is sent again its old answer, and refuses one for no call", () => {
  const d = desk({ script: [[{ type: "text", text: "first" }, call("paint", { colour: "red" })], "painted"] })
  return site(d, async ({ call: post, url }) => {
    const { agent, run, said } = connect(url)
    agent.addMessage({ id: "m", role: "user", content: "a" })
    const [id] = (await run({ tools: [paint] })).at(-1).outcome.pendingToolCallIds
    const messages = [...agent.messages, resultFor(id)]
    for (const _ of [1, 2]) {
      agent.setMessages(messages)
      await run({ runId: "r", tools: [paint] })
      expect(said()).toEqual(["user a", "assistant paint", "tool red now", "assistant painted"])
    }
    const stray = { threadId: "s", runId: "r", messages: [resultFor("none")], tools: [], context: [] }
    expect([(await post("/ag-ui", stray)).code, d.requests.length]).toEqual([400, 2])
  })
})

it("under ownSessions, an owner can give the result of a page's tool, and no event that another tool waits for", () => {
  const Charge = Tool.make("charge").annotate(Tool.Idempotent, true)
  const till = Plugin.make("till").tool(Charge, () => Wait.forEvent("result:7", Schema.Json, { timeout: "1 day" }))
  const d = desk({ plugins: [till], script: [call("paint", { colour: "red" }), call("charge"), "paid"] })
  const authenticate = () => Effect.succeed({ namespace: "default", caller: "ada" })
  return site(
    d,
    async ({ call: post, url }) => {
      const { agent, run } = connect(url)
      agent.addMessage({ id: "m", role: "user", content: "a" })
      const [id] = (await run({ tools: [paint] })).at(-1).outcome.pendingToolCallIds
      agent.addMessage(resultFor(id))
      await run()
      const forged = { threadId: "s", runId: "r", messages: [resultFor("7")], tools: [], context: [] }
      expect((await post("/ag-ui", forged)).code).toBe(400)
      expect(await post("/deliver", { session: "s", event: "result:7", payload: {} })).toMatchObject({ code: 403 })
      expect([(await post("/waiting")).waiting, d.requests.length]).toMatchObject([[{ id: "result:7" }], 2])
    },
    { authenticate, authorize: Http.ownSessions }
  )
})

it("keeps a client's call open while messages pass it, until its real result comes", () => {
  const d = desk({ script: paints })
  return site(d, async ({ url }) => {
    const { agent, run, said, say } = connect(url)
    agent.addMessage({ id: "m", role: "user", content: "paint" })
    const [id] = (await run({ tools: [paint] })).at(-1).outcome.pendingToolCallIds
    for (const text of ["b", "c"]) await say(text)
    expect(said()).toEqual(["user paint", "assistant paint", "user b", "assistant ok", "user c", "assistant ok"])
    agent.addMessage(resultFor(id))
    await run()
    expect(lastSeen(d).at(-1)).toContain("red now")
  })
})

it("names a client's call that still waits after an approval beside it", () =>
  site(
    desk({ script: [[call("paint", { colour: "red" }, "1"), call("pay", { amount: 1 }, "2")]] }),
    async ({ url }) => {
      const { agent, run } = connect(url)
      agent.addMessage({ id: "m", role: "user", content: "a" })
      const [{ id }] = (await run({ tools: [paint] })).at(-1).outcome.interrupts
      const events = await run({ tools: [paint], resume: [{ interruptId: id, status: "cancelled" }] })
      expect(events.at(-1).outcome.pendingToolCallIds).toEqual([agent.messages[1].toolCalls[0].id])
    }
  ))

it("lends nothing to a child in the background or to its report, and does not rewind that report", () => {
  const team = Plugin.make("team").agent(Agent.make({ name: "kid", system: "kid", plugins: ["holding"] }), {
    background: true
  })
  const script = ({ messages, system }) => {
    if (system.startsWith("kid")) return messages.length === 1 ? call("hold") : "found it"
    return messages.length === 1 ? call("agent_start", { agent: "kid", task: "x", background: true }) : "ok"
  }
  const d = desk({ plugins: [team], script })
  return site(d, async ({ events, url }, effect) => {
    const { agent, run, say } = connect(url)
    const { until } = await events()
    agent.addMessage({ id: "m", role: "user", content: "a" })
    await run({ tools: [paint] })
    await effect(d.release)
    for (const _ of [1, 2]) await until("final")
    await say("b")
    expect(lastSeen(d).join()).toContain("found it")
    expect(d.requests.filter(({ tools }) => tools.some(({ name }) => name === "paint"))).toHaveLength(2)
  })
})
