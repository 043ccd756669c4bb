// Bundles the commands that take turns into dist/bundle, with the licences of the packages that are in it.
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { build } from "rolldown"

/** Whether a lazy import is one that the bundle never reaches: another command, telemetry, Postgres, Undici or a bot. */
const isUnreached = (specifier, importer) =>
  /[\\/]src[\\/]cli[\\/](commands[\\/]\w+|program)\.ts$/.test(importer)
    ? !/^\.\.\/(turn|chat)\//.test(specifier)
    : /postgres|Undici/.test(specifier) || /[\\/]telegram[\\/]plugin\.ts$/.test(importer)

const STAND_INS = {
  "\0unreached": `throw new Error("This code is not in the bundle.")`,
  // Only a plugin that was put in place after the command had looked for some gets this far.
  "\0noPlugins": `
    export const ENROL = ""
    export const resolve = (specifier, context, next) => next(specifier, context)
    export const enrol = () => { throw new Error("it was not there when the command began. Run that again.") }`
}

const leaveOut = {
  name: "leave-out",
  resolveId: (specifier, importer, { kind }) => {
    if (kind === "dynamic-import" && isUnreached(specifier, importer)) return "\0unreached"
    return specifier === "./hostCopies.ts" ? "\0noPlugins" : null
  },
  load: (id) => STAND_INS[id]
}

const { output } = await build({
  input: "src/cli/bundled.ts",
  platform: "node",
  plugins: [leaveOut],
  // These are loaded on first use, from where they are installed.
  external: ["@pydantic/genai-prices", "@modelcontextprotocol/client", "jsonc-parser", "proper-lockfile"],
  // Neither `import.meta.env` nor the loading of plugins is used here.
  checks: { emptyImportMeta: false },
  // Its comments hold paths, which differ from one checkout to the next.
  experimental: { attachDebugInfo: "none" },
  output: {
    // It is two folders down, as are the modules that read package.json.
    dir: "dist/bundle",
    // V8 can cache a script's code after it has run, and src/cli/codeCache.ts does.
    format: "cjs",
    strict: true,
    dynamicImportInCjs: false,
    entryFileNames: "[name].cjs",
    chunkFileNames: "[name].cjs",
    comments: false,
    // What every turn needs is one file. The rest loads when it is used.
    codeSplitting: { groups: [{ name: "turn", test: /[\\/]src[\\/]cli[\\/](bundled|turn[\\/]run)\.ts$/ }] }
  }
})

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
