/** The files of a new plugin. Its manifest is derived from them. */
import { getCurrentVersion } from "effect/Version"
import { version } from "../../core/version.ts"

const packageJson = (name: string) => ({
  name: `capstan-plugin-${name}`,
  version: "0.1.0",
  type: "module",
  exports: "./index.js",
  files: ["index.js", "capstan-plugin.toml"],
  keywords: ["capstan-plugin"],
  capstan: { plugin: true },
  scripts: { test: "capstan plugins check && node --test", prepublishOnly: "npm test" },
  peerDependencies: { effect: `^${getCurrentVersion()}`, "effect-capstan": `^${version}` }
})

const index = (name: string) => `import { Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin } from "effect-capstan"

const CountWords = Tool.make("${name}.count", {
  description: "Count the words in a text.",
  parameters: Schema.Struct({ text: Schema.String }),
  success: Schema.Int
}).annotate(Tool.Readonly, true)

export default Plugin.make("${name}", { requiresCapstan: "^${version}" })
  .tool(CountWords, ({ text }) => text.split(/\\s+/).filter(Boolean).length)
  .promptFragment("${name}", "Never guess how many words a text has: count them with your tool.")
`

const test = (name: string) => `import { Effect, Layer, Stream } from "effect"
import { Capstan } from "effect-capstan"
import { loadPlugins } from "effect-capstan/plugin"
import { Demo } from "effect-capstan/provider"
import assert from "node:assert/strict"
import { test } from "node:test"

test("a model that calls the tool gets the count", async () => {
  // By its manifest, as a host loads it.
  const plugins = await Effect.runPromise(loadPlugins({ paths: [import.meta.dirname] }))
  const script = [{ calls: [{ name: "${name}.count", arguments: { text: "one two three" } }] }, "Three."]
  const Live = Capstan.layer({ plugins }).pipe(Layer.provide(Demo.layer({ script })))

  const events = await Capstan.stream("How many?").pipe(Stream.runCollect, Effect.provide(Live), Effect.runPromise)

  assert.equal(events.find(({ kind }) => kind === "tool_result").content, "3")
})
`

const readme = (name: string) => `# capstan-plugin-${name}

A plugin for Capstan. After a change to what \`index.js\` contributes, run \`npx capstan plugins check --write\`.

\`\`\`sh
npm install && npm test
npx capstan run --plugin . "Count the words of this sentence."
npm publish
\`\`\`

Its users install it beside \`effect-capstan\`, and activate it with \`--plugin ${name}\`.
`

/** By file name. */
export const template = (name: string) => ({
  "package.json": `${JSON.stringify(packageJson(name), undefined, 2)}\n`,
  "index.js": index(name),
  "index.test.js": test(name),
  "README.md": readme(name),
  ".gitignore": "node_modules\n"
})
