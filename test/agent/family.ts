import { Effect, Layer, Logger } from "effect"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { MemoryTapeStore, readTape, TapeStore } from "effect-capstan/tape"
import { call, Echo, Pay, results, scripted } from "../harness.ts"

export const start = (agent, task = "Do it") => call("agent.start", { agent, task })

/** A model for many agents, each known by the start of its system prompt. A script has one item for each step. */
export const cast = (scripts) =>
  scripted((request) => {
    const script = scripts[/^\w+/.exec(request.system)[0]]
    const step = request.messages.filter(({ role }) => role === "assistant").length
    const next = typeof script === "function" ? script(request, step) : script[step]
    return (
      next ??
      (results(request)
        .map(({ content }) => content)
        .join(", ") ||
        "ok")
    )
  })

export const sorted = (all) => all.map(String).toSorted((a, b) => a.localeCompare(b))

export const named = (name, ...plugins) => Agent.make({ name, system: name, plugins })
export const team = (name, ...children) => children.reduce((plugin, child) => plugin.agent(child), Plugin.make(name))

export const bank = () => {
  const done = []
  const plugin = Plugin.make("bank")
    .tool(Echo, ({ text }) => (done.push(text), text))
    .tool(Pay, ({ amount }) => (done.push(amount), `paid ${amount}`))
  return { done, plugin }
}

export const asking = Plugin.make("asking").guard("pay", ({ name }) =>
  name === "pay" ? Verdict.ask("Sure?") : Verdict.allow
)

/** Each `open` is a new process on one store. */
export const household = (scripts, options) => {
  const model = cast(scripts)
  const store = Effect.runSync(MemoryTapeStore.make)
  const open = ({ wrap = (same) => same, host = [], ...more } = {}) =>
    Effect.provide(
      Capstan.layer({ ...options, ...more }).pipe(
        Layer.provide([model.layer, Layer.succeed(TapeStore, wrap(store)), ...host]),
        Layer.provideMerge(Logger.layer([]))
      )
    )
  const onStore = Effect.provideService(TapeStore, store)
  const read = (session) => onStore(readTape({ namespace: "default", session }))
  const requestsOf = (name) => model.requests.filter(({ system }) => system.startsWith(name))
  return { open, read, store, onStore, requestsOf, requests: model.requests }
}
