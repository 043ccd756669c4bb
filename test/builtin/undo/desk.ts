import { Effect, Layer } from "effect"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { fs, undo } from "effect-capstan/builtin"
import { Surfaces } from "effect-capstan/plugin"
import { TapeStore } from "effect-capstan/tape"
import { join } from "node:path"
import { call, Pay, restarts, results } from "../../harness.ts"
import { folderWith, local } from "../fs/files.ts"

export const write = (path, content) => call("fs.write", { path, content })
export const edit = (path, oldText, newText) => call("fs.edit", { path, oldText, newText })

/** A message that has the model make these calls, one to a step. */
export const doing = (...calls) => JSON.stringify(calls)
export const child = (...calls) => call("agent.start", { agent: "helper", task: doing(...calls) })

const script = ({ messages }) => {
  const at = messages.findLastIndex(({ role }) => role === "user")
  const { content } = messages[at] ?? {}
  const steps = messages.slice(at).filter(({ role }) => role === "assistant").length
  return (String(content).startsWith("[{") && JSON.parse(content)[steps]) || "done"
}

const team = Plugin.make("team").agent(Agent.make({ name: "helper", plugins: ["fs", "bank"] }))
const bank = Plugin.make("bank").tool(Pay, () => {})

export const slash = (line, session = "s") =>
  Effect.gen(function* () {
    const [name, argument = ""] = line.split(" ")
    const { value } = (yield* Capstan.contributions(Surfaces.slashCommand)).find((each) => each.name === name)
    return yield* value.run({ argument, namespace: "default", session })
  })

/** A workspace and a store. Each `say` and each `command` is a new process. */
export const deskWith = (files = {}, { overwrite = "any", environment = local, ...runtime } = {}) => {
  const [folder, keyFile] = [folderWith(files), join(folderWith(), "undo.key")]
  const { open, store } = restarts()
  const start = ({ plugins = [], host = [environment(folder)], ...options } = {}) =>
    open({
      script,
      plugins: [fs, undo, team, bank, ...plugins],
      host,
      runtime: { config: { fs: { overwrite }, undo: { keyFile } }, ...runtime },
      ...options
    })
  /** Gives the request that the turn ended with. */
  const say = (text, { session = "s", ...options } = {}) => {
    const { agent, provide, requests } = start(options)
    return Effect.map(provide(agent.run(text, { session })), () => requests.at(-1))
  }
  return {
    folder,
    keyFile,
    start,
    say,
    lastResult: (text) => Effect.map(say(text), (request) => results(request).at(-1).content),
    command: (line, { session = "s", ...options } = {}) => start(options).provide(slash(line, session)),
    onStore: Effect.provide(Layer.succeed(TapeStore, store)),
    store
  }
}
