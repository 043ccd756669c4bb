import { Chat } from "@ai-sdk/react"
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses, validateUIMessages } from "ai"
import { Effect, Latch, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { ProviderError, textOf } from "effect-capstan/core"
import * as Http from "effect-capstan/http"
import { expect, it, vi } from "vitest"
import { asking, bank } from "../../agent/family.ts"
import { desk } from "../../channel/desk.ts"
import { call, reply } from "../../harness.ts"
import { site, soon } from "./site.ts"

/** `Chat` is what `useChat` holds. */
const connect = (url, options = {}) => {
  const transport = new DefaultChatTransport({ api: `${url}/chat`, headers: { authorization: "default" } })
  const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses
  const chat = new Chat({ id: "s/1", transport, sendAutomaticallyWhen, ...options })
  const parts = () => chat.messages.flatMap((message) => message.parts).filter(({ type }) => type !== "step-start")
  const shown = () => parts().map(({ state, text, type }) => text ?? `${type} ${state}`)
  const shows = (...expected) => vi.waitFor(() => expect(shown()).toEqual(expected), { timeout: 10_000, interval: 5 })
  const answer = (approved, reason?) =>
    chat.addToolApprovalResponse({ id: parts().findLast(({ approval }) => approval).approval.id, approved, reason })
  return { chat, parts, shown, shows, answer }
}

const lastSeen = (d) => d.requests.at(-1).messages.map(({ content }) => textOf(content))

it("holds a conversation with tools and files", () => {
  const d = desk()
  return site(d, async ({ url }, run) => {
    const { chat, parts, shown } = connect(url)
    await run(d.release)
    await chat.sendMessage({ text: "hold" })
    expect([shown(), parts()[1].output]).toEqual([["hold", "tool-hold output-available", "re: held"], "held"])
    const pdf = {
      type: "file",
      mediaType: "application/pdf",
      filename: "a.pdf",
      url: "data:application/pdf;base64,aGk="
    }
    await chat.sendMessage({ text: "b", files: [pdf] })
    expect(d.requests.at(-1).messages.at(-1).content).toEqual([
      { type: "file", mediaType: "application/pdf", name: "a.pdf", data: "aGk=" },
      { type: "text", text: "b" }
    ])
    expect([chat.status, (await validateUIMessages({ messages: chat.messages })).length]).toEqual(["ready", 4])
    await chat.sendMessage({ files: [{ ...pdf, url: "blob:1" }] })
    expect(chat.error.message).toContain("must be a data URL")
  })
})

it.for([
  [true, "output-available", [1]],
  [false, "output-denied", []]
])("carries one message on after an approval of %s", ([approved, state, paid]) => {
  const d = desk()
  return site(d, async ({ url }) => {
    const { answer, chat, parts, shows } = connect(url)
    await chat.sendMessage({ text: "pay" })
    expect(parts()[1]).toMatchObject({ input: { amount: 1 }, approval: { requestReason: "Sure?" } })
    await answer(approved)
    await shows("pay", `tool-pay ${state}`, expect.stringContaining("re: "))
    expect([chat.messages.length, d.paid]).toEqual([2, paid])
  })
})

it("shows a child's request as a call of its own", () => {
  const clerk = Agent.make({ name: "clerk", description: "Pays.", plugins: [bank().plugin] })
  const script = [call("agent_start", { agent: "clerk", task: "pay" }), call("pay", { amount: 1 }), "paid", "done"]
  return site(desk({ script, agent: { plugins: [asking, Plugin.make("team").agent(clerk)] } }), async ({ url }) => {
    const { answer, chat, shows } = connect(url)
    await chat.sendMessage({ text: "a" })
    await shows("a", "tool-agent.start input-available", "tool-pay approval-requested")
    await answer(true)
    await shows("a", "tool-agent.start output-available", "tool-pay output-available", "done")
  })
})

it("regenerates and edits, and the model sees only what the page shows", () => {
  const d = desk({ script: ["1", "2", "3", "4", "5", "6"] })
  return site(d, async ({ url }) => {
    const { chat, shown } = connect(url)
    await chat.sendMessage({ text: "a" })
    await chat.sendMessage({ text: "b" })
    await chat.regenerate()
    await chat.regenerate()
    expect([shown(), lastSeen(d)]).toEqual([
      ["a", "1", "b", "4"],
      ["a", "1", "b"]
    ])
    const messageId = chat.messages[0].id
    await chat.sendMessage({ text: "c", messageId })
    expect([shown(), lastSeen(d)]).toEqual([["c", "5"], ["c"]])
    await chat.sendMessage({ text: "a", messageId })
    expect([shown(), lastSeen(d)]).toEqual([["a", "6"], ["a"]])
  })
})

it("takes back what the page has replaced under a new id, only if the page says that its history is whole", () => {
  const d = desk()
  return site(d, async ({ url }) => {
    const { chat } = connect(url)
    const replace = async (kept, text, body = {}) => {
      chat.messages = chat.messages.slice(0, kept)
      await chat.sendMessage({ text }, { body })
      return lastSeen(d).filter((each) => !each.startsWith("re: "))
    }
    for (const text of ["a", "b", "c"]) await chat.sendMessage({ text })
    expect(await replace(2, "d")).toEqual(["a", "b", "c", "d"])
    expect(await replace(0, "e")).toEqual(["a", "b", "c", "d", "e"])
    expect(await replace(0, "f", { wholeHistory: true })).toEqual(["f"])
    expect(await replace(2, "g", { wholeHistory: true })).toEqual(["f", "g"])
  })
})

it("stops a running turn to regenerate it, and says what stays done", () => {
  const d = desk({ script: [call("hold"), "again"] })
  return site(d, async ({ url }, run) => {
    const data = []
    const { chat, shown } = connect(url, { onData: (part) => data.push(part) })
    void chat.sendMessage({ text: "a" })
    await run(d.held)
    await chat.stop()
    await chat.regenerate()
    expect([shown(), lastSeen(d)]).toEqual([
      ["a", "again"],
      [expect.stringMatching(/\n- hold \(\w+\) \{}$/), "a"]
    ])
    expect(data).toMatchObject([{ type: "data-rewound", data: { notUndone: [{ name: "hold" }] } }])
  })
})

it("resumes a turn that is running, one that is over, and none", () => {
  const d = desk()
  return site(d, async ({ url }, run) => {
    const [first, reloaded] = [connect(url), connect(url)]
    await first.chat.resumeStream()
    expect([first.chat.status, first.shown()]).toEqual(["ready", []])
    void first.chat.sendMessage({ text: "hold" })
    await first.shows("hold", "tool-hold input-available")
    await first.chat.stop()
    const resuming = reloaded.chat.resumeStream()
    await reloaded.shows("tool-hold input-available")
    await Promise.all([run(d.release), resuming])
    expect(reloaded.shown()).toEqual(["tool-hold output-available", "re: held"])
    await first.chat.resumeStream()
    expect([first.shown(), d.requests.length]).toEqual([["hold", "tool-hold output-available", "re: held"], 2])
  })
})

it("puts approvals, rewinds and resuming under authorize", () => {
  const d = desk()
  const authenticate = ({ headers }) => Effect.succeed({ namespace: "default", caller: headers.authorization })
  const authorize = (who, action) =>
    who.caller === "staff" ||
    (action.kind !== "rewind" && Http.ownSessions(who, action) && Http.notTheAsker(who, action))
  const test = async ({ as, url }) => {
    const { answer, chat, parts, shows } = connect(url)
    await chat.sendMessage({ text: "pay" })
    const { id } = parts()[1].approval
    await answer(true)
    await soon(() => chat.error?.message).toContain("You may not give this answer")
    expect(await as("bob").call("/chat/s%2F1/stream")).toMatchObject({ code: 403 })
    await chat.regenerate()
    expect([chat.error.message, d.paid]).toEqual([expect.stringContaining("You may not rewind"), []])
    await as("staff").call(`/approvals/${id}`, { approved: true })
    await chat.resumeStream()
    await shows("pay", "tool-pay output-available", expect.stringContaining("re: "))
  }
  return site(d, test, { authenticate, authorize })
})

it("takes back an attempt that broke off, and shows a failure", () => {
  const heard = Latch.makeUnsafe()
  const failure = (reason) => new ProviderError({ reason, message: "No luck", retryAfterMs: 1 })
  const script = [
    Stream.concat(
      Stream.make({ kind: "text", delta: "wrong" }),
      Stream.fromEffect(Effect.andThen(heard.await, failure("network")))
    ),
    Stream.make({ kind: "text", delta: "ri" }, reply([{ type: "text", text: "right" }])),
    Stream.fail(failure("invalid-request"))
  ]
  return site(desk({ script }), async ({ url }) => {
    const { chat, shown, shows } = connect(url)
    const sending = chat.sendMessage({ text: "a" })
    await shows("a", "wrong")
    heard.openUnsafe()
    await sending
    expect(shown()).toEqual(["a", "right"])
    await chat.sendMessage({ text: "b" })
    expect(chat.error.message).toContain("No luck")
  })
})

it("gives a tool's progress to useChat, and to only those readers of events who ask", () => {
  const seen = Latch.makeUnsafe()
  const slow = Plugin.make("slow").tool(Tool.make("count"), (_, { preliminary }) =>
    preliminary({ done: 1 }).pipe(Effect.andThen(seen.await), Effect.as({ done: 2 }))
  )
  return site(desk({ plugins: [slow], script: [call("count"), "ok"] }), async ({ events, url }) => {
    const { chat, parts, shows } = connect(url, { id: "s" })
    const [asking, usual] = [await events("session=s&include=progress"), await events()]
    const sending = chat.sendMessage({ text: "a" })
    await shows("a", "tool-count output-available")
    expect(parts()[1]).toMatchObject({ output: { done: 1 }, preliminary: true })
    seen.openUnsafe()
    await sending
    expect(parts()[1]).toMatchObject({ output: { done: 2 }, preliminary: undefined })
    const progress = async ({ until }) => (await until("final")).filter(({ kind }) => kind === "progress")
    expect([await progress(asking), await progress(usual)]).toMatchObject([[{ content: '{"done":1}' }], []])
  })
})

it("gives a child's events to a reader who asks", () => {
  const team = Plugin.make("team").agent(Agent.make({ name: "clerk", description: "Helps." }))
  return site(
    desk({ plugins: [team], script: [call("agent_start", { agent: "clerk", task: "x" }), "hi", "done"] }),
    async ({ events, say }) => {
      const { until } = await events("session=s&include=child&include=progress")
      await say("a")
      expect(await until("final")).toContainEqual(
        expect.objectContaining({ kind: "child", agent: "clerk", event: expect.objectContaining({ delta: "hi" }) })
      )
    }
  )
})

it("gives none of a request's answers if one is refused", () => {
  const d = desk({ script: [[call("pay", { amount: 1 }, "1"), call("pay", { amount: 2 }, "2")]] })
  const test = async ({ call: get, url }) => {
    const { chat, parts } = connect(url)
    await chat.sendMessage({ text: "a" })
    for (const [index, { approval }] of parts().slice(1).entries())
      await chat.addToolApprovalResponse({ id: approval.id, approved: index === 1 })
    await soon(() => chat.error?.message).toContain("You may not give this answer")
    expect((await get("/approvals")).approvals).toHaveLength(2)
  }
  return site(d, test, { authorize: Http.notTheAsker })
})

it("takes the answer to an ask that later messages have passed", () => {
  const patient = Plugin.make("patient").guard("pay", () => Verdict.ask("Sure?", { outlastsMessages: true }))
  const { done, plugin } = bank()
  const d = desk({ agent: { plugins: [plugin, patient] }, script: [call("pay", { amount: 1 }), "not yet", "done"] })
  return site(d, async ({ url }) => {
    const { answer, chat, shown } = connect(url)
    for (const text of ["pay", "any news?"]) await chat.sendMessage({ text })
    await answer(true)
    await chat.sendMessage()
    expect([shown(), done]).toEqual([["pay", "tool-pay output-available", "done", "any news?", "not yet"], [1]])
  })
})

it("does not read an old attachment again for each message", () => {
  const sidecars = []
  const wrap = (store) => ({
    ...store,
    read: (id, range) => (id.namespace.includes("sidecars") && sidecars.push(id), store.read(id, range))
  })
  const test = async ({ url }) => {
    const { chat } = connect(url)
    const pdf = { type: "file", mediaType: "application/pdf", url: `data:application/pdf;base64,${"YWFh".repeat(999)}` }
    await chat.sendMessage({ text: "a", files: [pdf] })
    await chat.sendMessage({ text: "b" })
    sidecars.length = 0
    await chat.sendMessage({ text: "c" })
    expect([chat.status, sidecars]).toEqual(["ready", []])
  }
  return site(desk(), test, { router: { wrap } })
})
