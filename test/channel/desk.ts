import { Effect, Latch, Layer, Logger, Queue } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { textOf } from "effect-capstan/core"
import { MemoryTapeStore, readTape, TapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { asking, bank } from "../agent/family.ts"
import { call, scripted } from "../harness.ts"

export const here = { session: "fake:1" }

/** "hold" calls a tool that waits for `release`, and "pay" one that asks. Else the answer is what the user last said. */
export const answer = ({ messages }) => {
  const from = messages.findLastIndex(({ role }) => role !== "user") + 1
  const said = messages.slice(from).map(({ content }) => textOf(content))
  if (said.at(-1) === "hold") return call("hold")
  if (said.at(-1) === "pay") return call("pay", { amount: 1 })
  return `re: ${said.at(-1) ?? messages.at(-1).content}`
}

/** Each `open` is a new process on one store. */
export const desk = ({ plugins: more = [], parts, script = answer, agent, config, runtime, ...router } = {}) => {
  const model = scripted(script)
  const store = Effect.runSync(MemoryTapeStore.make)
  const fake = Test.channel(parts)
  const { done, plugin } = bank()
  const [gate, entered] = [Latch.makeUnsafe(), Effect.runSync(Queue.unbounded())]
  const holding = Plugin.make("holding").tool(Tool.make("hold"), () =>
    Effect.andThen(Queue.offer(entered, 1), Effect.as(gate.await, "held"))
  )
  const plugins = [plugin, holding, asking, ...more]
  const open = ({ wrap = (same) => same, restore, stopTimeout, logs = [], ...options } = {}) =>
    Effect.provide(
      Router.layer({ channels: { fake: fake.open }, ...router, ...options }).pipe(
        Layer.provideMerge(
          Capstan.layer({
            agents: [Agent.make({ name: "a", plugins, ...agent })],
            config,
            restore,
            stopTimeout,
            ...runtime
          })
        ),
        Layer.provide([model.layer, Layer.succeed(TapeStore, wrap(store))]),
        Layer.provideMerge(Logger.layer([Logger.map(Logger.formatSimple, (line) => void logs.push(line))]))
      )
    )
  const say = (content, options = {}) => fake.say({ content, chatId: 1 }, options)
  return {
    fake,
    open,
    say,
    store,
    plugins,
    paid: done,
    model,
    requests: model.requests,
    held: Queue.take(entered),
    /** Starts a turn, and waits until it is inside its tool. */
    hold: (options) => Effect.tap(say("hold", options), Queue.take(entered)),
    release: gate.open,
    idle: Router.use((each) => each.idle(here)),
    replies: () => fake.sent.map(({ content }) => content),
    read: (session = here.session) =>
      Effect.provideService(readTape({ namespace: "default", session }), TapeStore, store)
  }
}

/** What became of each inbox item, in order. */
export const fates = (entries) =>
  entries.flatMap(({ kind, key, status, source }) =>
    key && kind !== "turn_started" ? `${key.split(":")[0]} ${status ?? source ?? kind}` : []
  )
