/** Type-checks and runs the release's examples and documented programs on today's build. */
import MarkdownIt from "markdown-it"
import assert from "node:assert/strict"
import { cpSync, globSync, readFileSync } from "node:fs"
import { delimiter, join } from "node:path"
import { checkout, run, type Site, tool, typeCheck, writeFiles } from "./site.ts"

const blocksOf = (release: string, page: string) =>
  new MarkdownIt()
    .parse(readFileSync(join(release, page), "utf8"), {})
    .filter(({ info, type }) => type === "fence" && /^\s*(ts|typescript)(\s|$)/i.test(info))
    .map(({ content, map }) => [`${page}.${map![0] + 1}.ts`, content] as const)

export const checkPrograms = async ({ emptyFolder, release, user }: Site) => {
  const blocks = globSync(["README.md", "docs/*.md"], { cwd: release }).flatMap((page) => blocksOf(release, page))
  writeFiles(user, Object.fromEntries(blocks))
  cpSync(join(release, "examples"), join(user, "examples"), { recursive: true })
  const files = [...blocks.map(([file]) => file), ...globSync("examples/**/*.ts", { cwd: user })]
  const typeTests = globSync("test/**/*.types.ts", { cwd: release })
  for (const file of typeTests) cpSync(join(release, file), join(user, file))
  await typeCheck(user, [...files, ...typeTests])

  const tests = files.filter((file) => /from "(@effect\/)?vitest"/.test(readFileSync(join(user, file), "utf8")))
  const test = { include: tests, isolate: false, maxWorkers: 1, testTimeout: 60_000 }
  writeFiles(user, { "vitest.config.mjs": `export default ${JSON.stringify({ test, cacheDir: emptyFolder() })}` })
  // examples/coder.ts needs bubblewrap.
  const PATH = join(checkout, ".tools/bwrap/bin") + delimiter + process.env.PATH
  const node = (...args: Array<string>) =>
    run([process.execPath, ...args], { cwd: emptyFolder(), env: { PATH, HOME: emptyFolder(), TMPDIR: emptyFolder() } })

  assert.match(await node(tool("vitest"), "run", "--root", user), new RegExp(`Test Files +${tests.length} passed`))
  const failures: Array<string> = []
  for (const file of files.filter((file) => !tests.includes(file)))
    await node(join(user, file)).catch((error: Error) => failures.push(error.message))
  assert(failures.length === 0, failures.join("\n"))
  return `${blocks.length} blocks of the docs and ${files.length - blocks.length} example files`
}
