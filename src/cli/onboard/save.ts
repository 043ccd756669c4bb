/** Writes the home's `config.toml`: whole or not at all, for its owner alone, and with nothing lost. */
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Fs from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { destination } from "../../builtin/paths.ts"
import { ConfigurationError, describe } from "../../core/Errors.ts"
import { replaceFileSync } from "../../plugin/load/disk.ts"
import { type ConfigFile, readConfigFile } from "../config/configFile.ts"
import { makeDirectory } from "../config/store.ts"
import { edit } from "./edit.ts"

const STICKY = 0o1000

/** A folder that serves other ends too, as `/tmp` and `~` do, keeps its mode. */
const makePrivate = (home: string) => {
  makeDirectory(home)
  const { ino, mode, uid } = Fs.statSync(home)
  const isShared = (mode & STICKY) !== 0 || ino === Fs.statSync(homedir(), { throwIfNoEntry: false })?.ino
  if (!isShared && uid === process.getuid?.()) Fs.chmodSync(home, 0o700)
}

/** No earlier backup is written over. */
const backUp = (path: string, bytes: Buffer) => {
  let backup = `${path}.bak`
  for (let count = 2; Fs.lstatSync(backup, { throwIfNoEntry: false }); count++) backup = `${path}.bak${count}`
  Fs.writeFileSync(backup, bytes, { flag: "wx", mode: 0o600, flush: true })
  return backup
}

/** `change` gets the file as it is now, which may not be as it was when the questions began. */
export const save = Effect.fnUntraced(function* (home: string, change: (keys: ConfigFile) => Record<string, unknown>) {
  const path = join(home, "config.toml")
  const keys = yield* readConfigFile(path)
  // A link into a repository of dotfiles stays a link.
  const real = yield* destination(yield* FileSystem, path)
  return yield* Effect.try({
    try: () => {
      const old = Fs.existsSync(real) ? Fs.readFileSync(real) : undefined
      const before = new TextDecoder().decode(old)
      const text = edit(before, change(keys))
      makePrivate(home)
      if (text === before) {
        Fs.chmodSync(real, 0o600)
        return { path, isChanged: false, backup: undefined }
      }
      const backup = old && backUp(path, old)
      replaceFileSync(real, text, 0o600)
      return { path, isChanged: true, backup }
    },
    catch: (cause) => new ConfigurationError({ message: `Cannot write ${path}: ${describe(cause)}`, cause })
  })
})
