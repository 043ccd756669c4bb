// `node --import=preload.js` takes each module of src/ and Effect from the script that link.ts wrote, which is in the
// process's snapshot. With `?train=FILE` it runs the script itself, and leaves V8's compiled code beside it.
const { readFileSync, writeFileSync } = process.getBuiltinModule("node:fs")
const { createRequire, registerHooks } = process.getBuiltinModule("node:module")
const { Script } = process.getBuiltinModule("node:vm")

const filename = new URL(import.meta.url).searchParams.get("train")
const linked = filename ? { exports: {} } : globalThis.prelinked
delete globalThis.prelinked
linked.require = createRequire(import.meta.url)
linked.import = (specifier) => import(specifier)

if (filename) {
  const script = new Script(readFileSync(filename, "latin1"), { filename })
  process.on("exit", () => writeFileSync(`${filename}.cache`, script.createCachedData()))
  script.runInThisContext()(linked, linked.exports, linked.require, linked.import)
}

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
