import { Effect } from "effect"
import { fs } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { mkdtempSync } from "node:fs"
import { join } from "node:path"
import { call, results, world } from "../../harness.ts"
import { temporaryFolder, writeFiles } from "../../package/workspace.ts"

const parent = temporaryFolder()

export const folderWith = (files = {}) => {
  const folder = mkdtempSync(join(parent, "files-"))
  writeFiles(folder, files)
  return folder
}

export const local = (workspace) => Environment.layerLocal({ workspace })

/** The results of calls that a model makes in one reply. */
export const askAllIn = (environment, calls, { plugins = [], config = {}, host = [] } = {}) => {
  const script = [calls.map(([name, args]) => call(name, args)), "done"]
  const { provide, requests, run } = world({
    plugins: [fs, ...plugins],
    host: [environment, ...host],
    runtime: { config },
    script
  })
  return Effect.map(provide(run()), () => results(requests[1]))
}

export const askIn = (environment, name, args, options?) =>
  Effect.map(askAllIn(environment, [[name, args]], options), ([result]) => result)
