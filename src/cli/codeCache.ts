/**
 * Loads the bundle's CommonJS files, and keeps what V8 compiled of them. Node's own compile cache is made before a
 * module runs, so it lacks most functions. This one is made as the process ends, and holds all that were called.
 */
import type * as Crypto from "node:crypto"
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { homedir } from "node:os"
import { isAbsolute, join } from "node:path"
import { Script } from "node:vm"

// An `import` of node:crypto reads its `subtle`, which loads all of Web Crypto.
const { createHash }: typeof Crypto = createRequire(import.meta.url)("node:crypto")

/** A cache file is a digest, a byte that says whether it is complete, and V8's data. */
const DIGEST_BYTES = 32

/** V8 checks neither that the data is whole, nor more of the source than its length. */
const digestOf = (source: Buffer, rest: Buffer) => createHash("sha256").update(source).update(rest).digest()

/** A cache that cannot be read or written only makes the command start more slowly. */
export const ifPossible = <A>(attempt: () => A) => {
  try {
    return attempt()
  } catch {
    return undefined
  }
}

/** What is cached is run, so nobody else may be able to write it. Windows has no such modes. */
export const isOnlyOurs = (folder: string) => {
  const { mode, uid } = statSync(folder)
  return process.getuid === undefined || (uid === process.getuid() && (mode & 0o022) === 0)
}

/** It is kept in the home, which `fs` tools guard. Only a command that starts a session makes the home. */
export const cacheFolder = (startsSession: boolean) => {
  const home = process.env["CAPSTAN_HOME"]?.trim() || join(homedir(), ".capstan")
  if (process.env["NODE_DISABLE_COMPILE_CACHE"] || !isAbsolute(home)) return undefined
  if (!existsSync(home) && !startsSession) return undefined
  const folder = join(home, "compile-cache")
  for (const each of [home, folder]) if (!existsSync(each)) mkdirSync(each, { mode: 0o700 })
  return [home, folder].every(isOnlyOurs) ? folder : undefined
}

const read = (file: string, source: Buffer) => {
  const bytes = readFileSync(file)
  const rest = bytes.subarray(DIGEST_BYTES)
  if (!digestOf(source, rest).equals(bytes.subarray(0, DIGEST_BYTES))) return undefined
  return { isComplete: rest[0] === 1, data: rest.subarray(1) }
}

const write = (file: string, source: Buffer, script: Script, isComplete: boolean) => {
  const rest = Buffer.concat([Buffer.of(Number(isComplete)), script.createCachedData()])
  writeFileSync(file, Buffer.concat([digestOf(source, rest), rest]), { mode: 0o600 })
}

/** A cached script cannot use `import()` itself, so scripts/bundle.js has it call this. */
const importOutside = (specifier: string) => import(specifier)

/** Gives a `require` for the files in `folder`, and the way to save their code in `cache`. */
export const withCodeCache = (folder: string, cache: string | undefined) => {
  const requireOutside = createRequire(join(folder, "/"))
  const modules = new Map<string, { exports: unknown }>()
  const savers: Array<(isComplete: boolean) => void> = []

  const compile = (name: string) => {
    const filename = join(folder, name)
    const source = readFileSync(filename)
    const code = `(function (exports, require, module, __filename, __dirname, importOutside) {${source.toString()}\n})`
    if (cache === undefined) return new Script(code, { filename })
    const file = join(cache, `${name}.v8`)
    const cached = ifPossible(() => read(file, source))
    const script = new Script(code, { filename, cachedData: cached?.data })
    savers.push((isComplete) => {
      const isKept = cached !== undefined && !script.cachedDataRejected && (cached.isComplete || !isComplete)
      if (!isKept) ifPossible(() => write(file, source, script, isComplete))
    })
    return script
  }

  const require = (name: string): unknown => {
    if (!name.startsWith("./")) return requireOutside(name)
    const known = modules.get(name)
    if (known !== undefined) return known.exports
    const module = { exports: {} }
    modules.set(name, module)
    compile(name).runInThisContext()(module.exports, require, module, join(folder, name), folder, importOutside)
    return module.exports
  }

  /** What a process that did little has saved is replaced once, by one whose work `isComplete`. */
  const save = (isComplete: boolean) => savers.forEach((each) => each(isComplete))

  return { require, save }
}
