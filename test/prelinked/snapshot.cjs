// `node --build-snapshot snapshot.cjs SCRIPT URL...` runs these modules of the linked script. A process that starts
// from the snapshot finds them loaded, in a global that preload.js takes away.
const { readFileSync } = require("node:fs")
const { Script } = require("node:vm")

const [filename, ...urls] = process.argv.slice(2)
const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData: readFileSync(`${filename}.cache`) })

// Here there is only a `require` of Node's own modules. preload.js puts in the real one, and `import`.
const linked = { exports: {}, require }
script.runInThisContext()(
  linked,
  linked.exports,
  (specifier) => linked.require(specifier),
  (specifier) => linked.import(specifier)
)
for (const url of urls) linked.exports[url]()
globalThis.prelinked = linked
