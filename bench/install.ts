/** What a run needs before it measures: the peers, compiled code, and Capstan as a user has it. */
import { spawnSync, type SpawnSyncOptions } from "node:child_process"
import { copyFileSync, existsSync, mkdirSync, readdirSync, realpathSync, symlinkSync } from "node:fs"
import { dirname, join } from "node:path"

const bench = import.meta.dirname
const checkout = dirname(bench)
const QUIETLY = ["--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"]

const succeeds = (command: string, ...args: ReadonlyArray<string>) =>
  spawnSync(command, args, { cwd: bench, stdio: "ignore" }).status === 0

/** It shows the command's output only if that fails. */
const must = (failure: string, [command, ...args]: readonly [string, ...Array<string>], options?: SpawnSyncOptions) => {
  const { error, output, status } = spawnSync(command, args, { cwd: bench, maxBuffer: 2 ** 26, ...options })
  if (status !== 0) throw new Error(`${failure}\n${error?.message ?? output.join("").slice(-4000)}`)
}

/** Installs the peers into this folder, as its lockfile has them, unless they are there. */
export const installPeers = () => {
  if (succeeds("npm", "ls", "--all", "--prefix", bench)) return
  console.error("Installing the peers into bench/node_modules.")
  must("The peers could not be installed.", ["npm", "ci", ...QUIETLY, "--prefix", bench])
}

/** Compiles LangGraph's SQLite driver against the running Node's own headers, so nothing is downloaded. */
export const buildBetterSqlite = () => {
  if (succeeds(process.execPath, "--eval", "require('better-sqlite3')(':memory:')")) return
  const failure = "LangGraph's better-sqlite3 could not be built. `--only` runs the other subjects without it."
  const nodedir = dirname(dirname(realpathSync(process.execPath)))
  const headers = join(nodedir, "include", "node")
  if (!existsSync(headers)) throw new Error(`${failure}\nThis Node's headers are not in ${headers}.`)
  console.error(`Compiling better-sqlite3 for Node ${process.versions.node}. It takes some minutes, once.`)
  must(
    `${failure} It needs python3, make and a C++ compiler.`,
    ["npm", "rebuild", "better-sqlite3", "--prefix", bench],
    {
      env: {
        ...process.env,
        npm_config_nodedir: nodedir,
        npm_config_build_from_source: "true",
        npm_config_ignore_scripts: "false"
      }
    }
  )
}

/** Compiles this folder and src, so that no subject pays for Node's type stripper. It gives this folder's copy. */
export const compile = (folder: string) => {
  const tsc = join(checkout, "node_modules", ".bin", "tsc")
  must("The benchmark could not be compiled.", [tsc, "--project", "tsconfig.build.json", "--outDir", folder])
  for (const each of [".", "bench"]) {
    copyFileSync(join(checkout, each, "package.json"), join(folder, each, "package.json"))
    symlinkSync(join(checkout, each, "node_modules"), join(folder, each, "node_modules"))
  }
  return join(folder, "bench")
}

/** Packs the checkout, and installs that in a new project. It gives the file that is the `capstan` command. */
export const installCapstan = (project: string) => {
  console.error("Packing Capstan, and installing it in a temporary project.")
  mkdirSync(project)
  must("Capstan could not be packed.", ["npm", "pack", "--pack-destination", project], { cwd: checkout })
  const tarball = join(project, readdirSync(project)[0]!)
  must("Capstan could not be installed.", ["npm", "install", ...QUIETLY, "--prefix", project, tarball])
  return realpathSync(join(project, "node_modules", ".bin", "capstan"))
}
