// Bundles the command, Capstan's public modules and Effect into dist/bundle, with the licences of the packages in it.
// Each public module keeps a file of its own, where src/cli/bundle.ts looks for it.
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { build } from "rolldown"
import { parseSync } from "rolldown/utils"

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"))

const EFFECT = "node_modules/effect/dist"

/** These load from the installed Effect: the barrels, what is for browsers, and two pages of 7 MB. */
const LEFT_OUT = /(^|\/)(internal\/|index\.js)|^ui\/|HttpApi(Scalar|Swagger)/

const ofEffect = readdirSync(EFFECT, { recursive: true })
  .map((file) => file.replaceAll("\\", "/"))
  .filter((file) => file.endsWith(".js") && !LEFT_OUT.test(file))
  .sort((a, b) => (a < b ? -1 : 1))
  .map((file) => [`effect/${file.slice(0, -3)}`, `./${EFFECT}/${file}`])

const ofCapstan = Object.values(readJson("package.json").exports)
  .flatMap((target) => target["effect-capstan-source"] ?? [])
  .concat("./src/cli/bundled.ts")
  .map((file) => [file.replace(/^\.\/src(.*)\.ts$/, "capstan$1"), file])

/** These are loaded on first use, from where they are installed. */
const EXTERNAL =
  /^(#page|@decimalturn\/toml-patch|@effect\/sql-pg\/.*|@modelcontextprotocol\/client|@pydantic\/genai-prices|grammy|jsonc-parser|proper-lockfile)$/

/** Capstan never asks Effect's Node platform for its Undici client. */
const withoutUndici = {
  name: "without-undici",
  resolveId: (specifier, _, { kind }) => (kind === "dynamic-import" && /Undici/.test(specifier) ? "\0undici" : null),
  load: (id) => (id === "\0undici" ? `throw new Error("Undici is not in the bundle.")` : null)
}

/** Effect's Node platform imports node:child_process at once, and most turns start no process. */
const spawnsLazily = {
  name: "spawns-lazily",
  resolveId: (specifier, importer) =>
    specifier === "node:child_process" && importer.endsWith("NodeChildProcessSpawner.js") ? "\0spawn" : null,
  load: (id) => (id === "\0spawn" ? ["execFile", "spawn"].map(onFirstCall).join("\n") : null)
}
const onFirstCall = (name) => `export const ${name} = (...args) => require("node:child_process").${name}(...args)`

/** An `import()` of what is not in the bundle becomes a call of `importOutside`, which src/cli/codeCache.ts provides. */
const importsOutside = {
  name: "imports-outside",
  transform: {
    filter: { code: "import(" },
    handler: (code, id) =>
      parseSync(id, code).module.dynamicImports.reduceRight((text, { moduleRequest, start }) => {
        const name = /^["']([^"']+)["']$/.exec(code.slice(moduleRequest.start, moduleRequest.end))?.[1]
        if (name !== undefined && !EXTERNAL.test(name)) return text
        return `${text.slice(0, start)}importOutside${text.slice(start + "import".length)}`
      }, code)
  }
}

/** The name that a top-level statement gives to a value which cannot change. Rolldown declares each class with `var`. */
const constantsOf = (statement) =>
  statement.type === "FunctionDeclaration"
    ? [statement.id.name]
    : (statement.declarations ?? [])
        .filter(({ init }) => statement.kind === "const" || init?.type === "ClassExpression")
        .map(({ id }) => id.name)

const GETTER = /^Object\.defineProperty\(exports, ("[\w$]+"), \{[^{}]*\{\s*return ([\w$]+);\s*\}\s*\}\);\n/gm

/** Rolldown gives each of the main file's 5,000 exports a getter, which slows start-up. A constant needs none. */
const plainExports = {
  name: "plain-exports",
  generateBundle: (_, { "turn.cjs": turn }) => {
    const constants = new Set(parseSync("turn.cjs", turn.code).program.body.flatMap(constantsOf))
    turn.code = turn.code.replace(GETTER, (getter, key, local) =>
      constants.has(local) ? `exports[${key}] = ${local};\n` : getter
    )
  }
}

/** What `capstan run` always loads. */
const EVERY_TURN = /[\\/]src[\\/](index|cli[\\/](bundled|turn[\\/]run)|stage[\\/]machine)\.ts$/

const { output } = await build({
  input: Object.fromEntries([...ofEffect, ...ofCapstan].map(([name, file]) => [name.replaceAll("/", "."), file])),
  platform: "node",
  plugins: [withoutUndici, spawnsLazily, importsOutside, plainExports],
  external: EXTERNAL,
  // `import.meta.env` is not used here, and a public module may import what the command loads lazily.
  checks: { emptyImportMeta: false, ineffectiveDynamicImport: false },
  // Its comments hold paths, which differ from one checkout to the next.
  experimental: { attachDebugInfo: "none" },
  output: {
    // It is two folders down, as is the module that reads package.json.
    dir: "dist/bundle",
    // V8 can cache a script's code after it has run, and src/cli/codeCache.ts does.
    format: "cjs",
    exports: "named",
    strict: true,
    dynamicImportInCjs: false,
    entryFileNames: "[name].cjs",
    chunkFileNames: "[name].cjs",
    comments: false,
    // ASCII is much quicker to read into a string.
    minify: { compress: false, mangle: false, codegen: { removeWhitespace: false, asciiOnly: true } },
    // What every turn needs is one file. The rest loads when it is used.
    codeSplitting: { groups: [{ name: "turn", test: EVERY_TURN }] }
  }
})

// What an import of each public module gets.
for (const { exports, fileName, name } of output.filter((file) => file.isEntry)) {
  const lines = [
    `import { bundled } from "../cli/bundle.js"`,
    `const { ${exports.map((each) => `${each}: _${each}`).join(", ")} } = bundled("./${fileName}")`,
    `export { ${exports.map((each) => `_${each} as ${each}`).join(", ")} }\n`
  ]
  writeFileSync(`dist/bundle/${name}.js`, lines.join("\n"))
}
writeFileSync("dist/bundle/effect.json", JSON.stringify({ version: readJson(`${EFFECT}/../package.json`).version }))

const modules = output.flatMap((file) => (file.type === "chunk" ? file.moduleIds : []))
const packages = modules.map((id) => /^(.*\/node_modules\/)((?:@[^/]+\/)?[^/]+)/.exec(id.replaceAll("\\", "/")))
const folders = new Map(packages.filter((found) => found !== null).map(([folder, , name]) => [name, folder]))
const licences = [...folders.keys()]
  .map(String)
  .sort()
  .map((name) => {
    const file = readdirSync(folders.get(name)).find((each) => /^licen[cs]e/i.test(each))
    if (file === undefined) throw new Error(`${name} is bundled, and has no licence file.`)
    return `# ${name}\n\n${readFileSync(join(folders.get(name), file), "utf8")}`
  })
writeFileSync("dist/bundle/LICENSES.txt", licences.join("\n"))
