import { Effect, Layer, Logger, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan } from "effect-capstan"
import { StoreError, wireName } from "effect-capstan/core"
import { Model } from "effect-capstan/stage"
import { MemoryTapeStore, readTape, TapeStore } from "effect-capstan/tape"

export const call = (name, args = {}, id = "same") => ({
  type: "tool_call",
  id,
  name: wireName(name),
  arguments: typeof args === "string" ? args : JSON.stringify(args)
})

export const reply = (content, finish = "stop") => ({
  kind: "reply",
  message: { role: "assistant", content, model: "test:model" },
  finish,
  usage: { inputTokens: 10, outputTokens: 2 }
})

const play = (step) => {
  if (Stream.isStream(step)) return step
  if (typeof step === "string") return Stream.make({ kind: "text", delta: step }, reply([{ type: "text", text: step }]))
  return Stream.make(reply([step].flat(), "tool_calls"))
}

/** A model that plays text, calls or streams, and keeps its requests. */
export const scripted = (script, id = "test:model") => {
  const requests = []
  const stream = (request) =>
    Stream.suspend(() => {
      const index = requests.push(request) - 1
      return play(typeof script === "function" ? script(request, index) : script[index])
    })
  return { requests, service: { id, stream }, layer: Layer.succeed(Model, { id, stream }) }
}

/** A runtime with one agent that activates `plugins`. */
export const world = ({ script = () => "ok", plugins = [], loaded = [], host = [], runtime, ...options } = {}) => {
  const model = scripted(script)
  const agent = Agent.make({ name: "test", plugins, ...options })
  const logs = []
  const logger = Logger.layer([Logger.map(Logger.formatSimple, (line) => void logs.push(line))])
  const layer = Capstan.layer({ agents: [agent], plugins: loaded, ...runtime }).pipe(
    Layer.provide([model.layer, ...host]),
    Layer.provideMerge(logger)
  )
  const run = (text = "hi") => agent.run(text, { session: "s" })
  return { agent, run, layer, logs, requests: model.requests, provide: Effect.provide(layer) }
}

export const tape = (session = "s", namespace = "default") => readTape({ namespace, session })
export const kinds = (entries) => entries.map((entry) => entry.message?.role ?? entry.kind)
export const results = (request) => request.messages.filter((message) => message.role === "tool")

export const Echo = Tool.make("echo", { parameters: Schema.Struct({ text: Schema.String }), success: Schema.String })
export const Pay = Tool.make("pay", { parameters: Schema.Struct({ amount: Schema.Finite }) })

/** Runs a body in one runtime after another, all on one store. */
export const restarts = () => {
  const store = Effect.runSync(MemoryTapeStore.make)
  const open = ({ host = [], wrap = (same) => same, ...options } = {}) =>
    world({ ...options, host: [Layer.succeed(TapeStore, wrap(store)), ...host] })
  const read = (session) => Effect.provideService(tape(session), TapeStore, store)
  return { open, read, store }
}

/** A store that takes no more writes once it has taken one that matches, as if the process had died there. */
export const dyingAfter = (matches) => (store) => {
  let isDead = false
  const append = (lease, entries, consume) =>
    isDead
      ? Effect.fail(new StoreError({ reason: "io", message: "Dead" }))
      : Effect.map(store.append(lease, entries, consume), () => void (isDead = entries.some(matches)))
  return { ...store, append }
}
