/** Plugins on disk, which leave a mark when they are imported. */
import { Effect, Logger } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { loadPlugins } from "effect-capstan/plugin"
import { existsSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync } from "node:fs"
import { dirname, join } from "node:path"
import { stringify } from "smol-toml"
import { expect } from "vitest"
import { scripted, tape } from "../../harness.ts"
import { checkout, temporaryFolder, writeFiles } from "../../package/workspace.ts"

const root = temporaryFolder()

// Vitest resolves imports itself, so these plugins need the packages above them. hostCopies.test.ts does without.
mkdirSync(join(root, "node_modules"))
symlinkSync(checkout, join(root, "node_modules/effect-capstan"))
symlinkSync(join(checkout, "node_modules/effect"), join(root, "node_modules/effect"))

/** A module that can `mark` what ran, and does so for its own import. */
export const marked = (name, code = "") => `
import { appendFileSync } from "node:fs"
import { Context, Effect, Layer, Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin, Verdict } from "effect-capstan"
import { BuildPrompt, ModelCall } from "effect-capstan/stage"
const mark = (what) => appendFileSync(MARKS, what + "\\n")
mark(${JSON.stringify(name)})
${code}`

export const single = (name, calls = "") => marked(name, `export default Plugin.make("${name}")${calls}`)

export const toml = (name, contributions = [], more = {}) => stringify({ name, ...more, contributions })

/** A folder whose plugin has one prompt fragment. */
export const packaged = (folder, name, json?) => ({
  [`${folder}/capstan-plugin.toml`]: toml(name, [{ surface: "prompt_fragment", name, ref: "./index.js" }]),
  [`${folder}/index.js`]: marked(name, `export default "Text of ${name}."`),
  ...(json && { [`${folder}/package.json`]: JSON.stringify(json) })
})

export const disk = (files = {}) => {
  const folder = mkdtempSync(join(root, "disk-"))
  const at = (path = "") => join(folder, path)
  const write = (more) => {
    const texts = Object.entries(more).map(([name, text]) => [
      name,
      text.replace("MARKS", JSON.stringify(at(".marks")))
    ])
    writeFiles(folder, Object.fromEntries(texts))
  }
  write(files)
  const link = (path, target) => {
    mkdirSync(dirname(at(path)), { recursive: true })
    symlinkSync(at(target), at(path))
  }
  const marks = () => (existsSync(at(".marks")) ? readFileSync(at(".marks"), "utf8").trim().split("\n").sort() : [])
  const logs = []
  const logger = Logger.layer([Logger.make(({ message }) => void logs.push(message.join(" ")))])
  const loading = (options) => {
    const sources = ["installed", "paths", "userDirs", "workspaceDirs"].map((key) => [key, options[key]?.map(at)])
    return Effect.provide(loadPlugins({ trust: at("trust.json"), ...options, ...Object.fromEntries(sources) }), logger)
  }
  const load = (options) => Effect.runPromise(loading(options))
  return { at, write, link, marks, logs, load, refusal: (options) => refusalOf(loading(options)) }
}

export const refusalOf = async (effect) => {
  const error = await Effect.runPromise(Effect.flip(effect))
  expect(error._tag).toBe("PluginError")
  return error
}

/** Opens a runtime whose agent activates these plugins, and does something in it. */
export const opened = (set, plugins, use, script = () => "ok") => {
  const model = scripted(script)
  const agent = Agent.make({ name: "test", plugins })
  return use(agent, model.requests).pipe(
    Effect.provide(Capstan.layer({ agents: [agent], plugins: set })),
    Effect.provide([model.layer, Logger.layer([])])
  )
}

export const turn = (set, plugins = set.names, script?) =>
  Effect.runPromise(
    opened(
      set,
      plugins,
      Effect.fn(function* (agent, requests) {
        yield* agent.run("hi", { session: "s" })
        return { requests, identity: (yield* tape()).find(({ kind }) => kind === "turn_started").identity }
      }),
      script
    )
  )

/** The error of opening a runtime, with no turn taken. */
export const startUpError = (set, plugins = set.names) => refusalOf(opened(set, plugins, () => Effect.void))
