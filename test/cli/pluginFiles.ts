/** The text of plugins, for tests of the command. */

export const demo = ["run", "--model", "demo:x", "--store", "memory"]

/** A single file. `chain` is the calls on its builder. */
export const plugin = (name, chain = "", before = "") =>
  `import { Plugin, Verdict } from "effect-capstan"\n${before}\nexport default Plugin.make(${JSON.stringify(name)})${chain}`

/** One that makes the prompt its own name. */
export const saying = (name) => plugin(name, `.buildPrompt("say", () => "from ${name}")`)

/** A folder with a manifest, whose module throws unless `code` is given. Each contribution is a TOML inline table's keys. */
export const packaged = (folder, name, contributions, code = 'throw new Error("IMPORTED")') => ({
  [`${folder}/capstan-plugin.toml`]: `name = "${name}"\ncontributions = [${contributions.map((keys) => `{ ${keys}, ref = "./index.js" }`).join(", ")}]`,
  [`${folder}/index.js`]: code
})

/** The same, as the one dependency of a project. */
export const installedIn = (project, name, contributions) => ({
  [`${project}/package.json`]: JSON.stringify({ dependencies: { [name]: "*" } }),
  [`${project}/node_modules/${name}/package.json`]: JSON.stringify({ version: "2.3.4", capstan: { plugin: true } }),
  ...packaged(`${project}/node_modules/${name}`, name, contributions)
})
