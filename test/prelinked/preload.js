// `node --import=preload.js?script=FILE` takes each module of src/ and Effect from the script that link.ts wrote.
// With `&save`, the process leaves V8's compiled code beside the script, for later ones.
const { readFileSync, writeFileSync } = process.getBuiltinModule("node:fs")
const { createRequire, registerHooks } = process.getBuiltinModule("node:module")
const { Script } = process.getBuiltinModule("node:vm")

// A process that starts from the snapshot has run the script already.
const linked = globalThis.prelinked ?? { exports: {} }
linked.require = createRequire(import.meta.url)
linked.import = (specifier) => import(specifier)

if (!globalThis.prelinked) {
  const query = new URL(import.meta.url).searchParams
  const filename = query.get("script")
  const cache = `${filename}.cache`
  const cachedData = query.has("save") ? undefined : readFileSync(cache)
  const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData })
  if (query.has("save")) process.on("exit", () => writeFileSync(cache, script.createCachedData()))
  script.runInThisContext()(linked, linked.exports, linked.require, linked.import)
}
delete globalThis.prelinked

export const modules = linked.exports

registerHooks({
  load: (url, context, next) => {
    if (!Object.hasOwn(modules, url)) return next(url, context)
    const names = Object.keys(modules[url]()).map((name) => JSON.stringify(name))
    const source = `
      import { modules } from ${JSON.stringify(import.meta.url)}
      const { ${names.map((name, index) => `${name}: _${index}`).join()} } = modules[import.meta.url]()
      export { ${names.map((name, index) => `_${index} as ${name}`).join()} }`
    return { format: "module", source, shortCircuit: true }
  }
})
