/** `node link.ts FILE` links src/ and Effect into one script, in which each module runs when it is first asked for. */
import { globSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { pathToFileURL } from "node:url"
import { build } from "rolldown"
import { parseSync, Visitor } from "rolldown/utils"

const checkout = join(import.meta.dirname, "../..")
const quote = JSON.stringify

/** Node loads these itself: its own modules, and large packages of CommonJS. */
const REQUIRED = /^(node:|(undici|ws|ajv|jsonc-parser|@modelcontextprotocol\/client)(\/|$))/

/** Gives a module the `import.meta` of its file, and leaves to Node each `import()` but those of src/ and Effect. */
const rewrite = (code: string, file: string) => {
  const edits = []
  new Visitor({
    MetaProperty: ({ end, meta, start }) => {
      const own = { url: pathToFileURL(file).href, filename: file, dirname: dirname(file) }
      if (meta.name === "import") edits.push([start, end, `(${quote(own)})`])
    },
    ImportExpression: ({ source, start }) => {
      if (!/^(\.|@?effect\/)/.test(source.value)) edits.push([start, start + "import".length, "nativeImport"])
    }
  }).visit(parseSync(file, code).program)
  return edits.reduceRight((text, [start, end, insert]) => text.slice(0, start) + insert + text.slice(end), code)
}

/** The script's export is a table from each of these files to a function that gives its module. */
const link = async (files: ReadonlyArray<string>) => {
  const table = files.map((file) => `${quote(pathToFileURL(file).href)}: () => require(${quote(file)})`)
  const plugin = {
    name: "link",
    resolveId: { filter: { id: [/^\0table$/, REQUIRED] }, handler: (id) => (id === "\0table" ? id : `\0native ${id}`) },
    load: {
      filter: { id: /^\0(table$|native )/ },
      handler: (id) =>
        `module.exports = ${id === "\0table" ? `{${table.join()}}` : `nativeRequire(${quote(id.split(" ")[1])})`}`
    },
    transform: {
      filter: { code: /import\.meta|import\(/ },
      handler: rewrite
    }
  }
  const { output } = await build({
    input: "\0table",
    cwd: checkout,
    platform: "node",
    resolve: { conditionNames: ["effect-capstan-source", "node", "import", "default"] },
    plugins: [plugin],
    checks: { emptyImportMeta: false },
    treeshake: false,
    // Otherwise V8 compiles every module at once, and each process reads all of that code back.
    optimization: { pifeForModuleWrappers: false },
    write: false,
    output: { format: "cjs", strict: true, codeSplitting: false, comments: false, keepNames: true }
  })
  return output[0]
}

// The page runs in a browser, and the two commands are programs.
const exclude = ["src/inspector/**", "src/cli/{bin,main}.ts"]
const roots = globSync(["src/**/*.ts", "node_modules/effect/dist/index.js"], { cwd: checkout, exclude })
const reached = await link(roots.map((file) => join(checkout, file)))

// Whatever has a part in the script is in its table, or else a process could load a second copy.
const { code } = await link(reached.moduleIds.filter((id) => /\.ts$|\/node_modules\/@?effect\//.test(id)))

// V8 reads ASCII several times as fast.
const ascii = code.replaceAll(/[\u0080-\uFFFF]/g, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`)
writeFileSync(process.argv[2], `(function (module, exports, nativeRequire, nativeImport) {${ascii}\n})`)
