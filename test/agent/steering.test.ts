import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Plugin, Turn } from "effect-capstan"
import { SteeringInbox } from "effect-capstan/agent"
import { call, Echo, tape, world } from "../harness.ts"

it.effect.each([
  ["the host", (inbox) => ({ host: [inbox] })],
  ["a plugin", (inbox) => ({ loaded: [Plugin.make("inbox").provide(SteeringInbox, inbox)] })]
])("a SteeringInbox from %s speaks before the next model call, with no router", ([, given]) => {
  const waiting = { s: [], other: [{ content: "Not for you" }] }
  const inbox = Layer.succeed(SteeringInbox, { take: Turn.useSync(({ session }) => waiting[session].splice(0)) })
  const speaking = Plugin.make("echo").tool(Echo, ({ text }) => (waiting.s.push({ content: "Go left" }), text))
  const { run, provide, requests } = world({
    ...given(inbox),
    plugins: [speaking],
    script: [call("echo", { text: "x" }), "ok"]
  })
  return Effect.map(provide(Effect.andThen(run(), tape())), (entries) => {
    expect(requests.map(({ messages }) => messages.at(-1).content)).toEqual(["hi", "Go left"])
    expect(entries.filter(({ source }) => source === "steer")).toMatchObject([{ message: { content: "Go left" } }])
  })
})
