import { ConfigProvider, Effect, Logger, Stream } from "effect"
import { telegram } from "effect-capstan/builtin"
import { textOf } from "effect-capstan/core"
import { Conformance, Test } from "effect-capstan/testing"
import { describe, it } from "vitest"
import { botApi, TOKEN } from "../builtin/telegram/botApi.ts"

const quietly = (work) =>
  work.pipe(
    Effect.provide([Logger.layer([]), ConfigProvider.layer(ConfigProvider.fromEnv({ env: {} }))]),
    Effect.runPromise
  )

const overTelegram = Effect.map(botApi(), (api) => ({
  channel: telegram,
  config: { telegram: { token: TOKEN, apiRoot: api.root, users: [1, 2] } },
  say: ({ id, chat, text }) => Effect.sync(() => api.say(chat, text, { message_id: id })),
  read: api.texts,
  open: api.open
}))

const overFake = Effect.sync(() => {
  const fake = Test.channel()
  return {
    channel: fake.open,
    say: ({ id, chat, text }) => fake.say({ content: text, chatId: chat }, { key: `${id}` }),
    read: (chat) => fake.sent.filter(({ envelope }) => envelope.chatId === chat).map(({ content }) => textOf(content)),
    open: () => 0
  }
})

for (const [name, connect] of Object.entries({ telegram: overTelegram, "Test.channel": overFake }))
  describe.concurrent(name, () => {
    for (const each of Conformance.channel(connect)) it(each.name, () => quietly(each.run))
  })

/** A sound channel, but for the parts that `fault` gives. */
const faulty = (fault) =>
  Effect.sync(() => {
    const shown = { 1: [], 2: [] }
    const post = (chat, text) => shown[chat].push(text)
    const state = { post, last: 1, open: 0 }
    const send = ({ content, envelope }) => post(envelope.chatId, content)
    const { keyOf = ({ id }) => `${id}`, onOpen = Effect.void, ...parts } = fault(state, send)
    const fake = Test.channel({ send, ...parts })
    return {
      channel: (router) => Effect.andThen(onOpen, fake.open(router)),
      say: (message) => {
        state.last = message.chat
        return fake.say({ content: message.text, chatId: message.chat }, { key: keyOf(message) })
      },
      read: (chat) => shown[chat],
      open: () => state.open
    }
  })

const changing = (change) => (_, send) => ({
  send: (outbound) => [change(outbound.content)].flat().map((content) => send({ ...outbound, content }))
})
const except = (status) => (_, send) => ({ send: (outbound) => outbound.status === status || send(outbound) })

describe.concurrent("the suite catches a channel that", () => {
  it.for([
    [
      "answers whoever spoke last",
      "the chat that asked",
      (it) => ({ send: ({ content }) => it.post(it.last, content) })
    ],
    [
      "sends without waiting",
      "in the order",
      (_, send) => ({
        send: (outbound) => void setTimeout(() => send(outbound), outbound.content === "apple" ? 500 : 0)
      })
    ],
    [
      "keeps what it has streamed",
      "shown once",
      ({ post }) => ({ wrapStream: Stream.map((event) => event.kind === "text" && post(1, event.delta)) })
    ],
    ["hides failures", "failed turn", except("failed")],
    ["hides what waits", "waits for a person", except("waiting")],
    ["gives no key", "delivered again", () => ({ keyOf: () => undefined })],
    ["takes the text for a key", "said twice", () => ({ keyOf: ({ text }) => text })],
    ["strips markup", "awkward", changing((text) => text.replace(/<.*>/, ""))],
    ["splits a character", "long reply", changing((text) => text.match(/[^]{1,1001}/g))],
    ["drops the middle", "long reply", changing((text) => text.slice(0, 100) + text.slice(-101))],
    ["leaves a connection open", "releases", (it) => ({ onOpen: Effect.sync(() => it.open++) })],
    ["leaves a fiber running", "releases", () => ({ onOpen: Effect.forkDetach(Effect.never) })]
  ])("%s", async ([, rule, fault], { expect }) => {
    const caseFor = (each, patience) =>
      Conformance.channel(faulty(each), { patience }).find(({ name }) => name.includes(rule)).run
    await quietly(caseFor(() => ({}), "10 seconds"))
    expect(await quietly(Effect.flip(caseFor(fault, "1 second")))).toMatchObject({ _tag: "NotConforming" })
  })
})
