/** The release, taken from git and built, beside a user's project that has today's build installed. */
import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"

export const checkout = join(import.meta.dirname, "../..")

export const tool = (name: string) => join(checkout, "node_modules/.bin", name)

export const writeFiles = (folder: string, files: Record<string, string>) => {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    writeFileSync(join(folder, name), text)
  }
}

interface Options {
  readonly cwd: string
  readonly env?: Record<string, string>
  /** The exit status, or the signal, that it must end with. */
  readonly ends?: number | string
}

/** Gives a command's output. Its environment is made from nothing, so no provider's key is in it. */
export const run = ([command = "", ...args]: ReadonlyArray<string>, { cwd, ends = 0, env }: Options) =>
  new Promise<string>((resolve, reject) => {
    const options = {
      cwd,
      env: { PATH: process.env.PATH, NO_COLOR: "1", ...env },
      maxBuffer: 2 ** 26,
      timeout: 600_000
    }
    execFile(command, args, options, (error, stdout, stderr) => {
      const ended = error ? (error.code ?? error.signal) : 0
      if (ended === ends) resolve(stdout)
      else reject(new Error(`${[command, ...args].join(" ")} ended with ${ended}.\n${stdout}${stderr}`))
    }).stdin?.end()
  })

/** Checks the files with the release's own settings, against declarations and not source. */
export const typeCheck = (cwd: string, include: ReadonlyArray<string>) => {
  const compilerOptions = { customConditions: [], declaration: false }
  writeFiles(cwd, {
    "tsconfig.json": JSON.stringify({ extends: "../release/tsconfig.json", compilerOptions, include })
  })
  return run([tool("tsc"), "--checkers", "1"], { cwd })
}

export const makeSite = async (root: string, commit: string) => {
  const [release, user] = [join(root, "release"), join(root, "user")]
  for (const folder of [release, join(user, "node_modules")]) mkdirSync(folder, { recursive: true })
  // Both versions run on today's dependencies.
  symlinkSync(join(checkout, "node_modules"), join(root, "node_modules"))
  symlinkSync(checkout, join(user, "node_modules/effect-capstan"))
  for (const folder of [root, user]) writeFiles(folder, { "package.json": '{ "type": "module" }' })
  await run(["git", "archive", "--output", join(root, "release.tar"), commit], { cwd: checkout })
  await run(["tar", "-xf", "../release.tar"], { cwd: release })
  await run([tool("tsc"), "--project", "tsconfig.build.json", "--noCheck", "--checkers", "1"], { cwd: release })
  return { root, release, user, emptyFolder: () => mkdtempSync(join(root, "empty-")) }
}

export type Site = Awaited<ReturnType<typeof makeSite>>
