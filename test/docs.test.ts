import MarkdownIt from "markdown-it"
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { beforeAll, describe, expect, it } from "vitest"
import {
  checkout,
  COMPILE_CACHE,
  ONE_CHECKER,
  succeed,
  temporaryFolder,
  tool,
  writeFiles
} from "./package/workspace.ts"
import { FROM_SOURCE } from "./prelinked/flags.ts"

const pages = ["README.md", "CONTRIBUTING.md", ...globSync("docs/**/*.md", { cwd: checkout }).toSorted()]
// The tests in `examples/` run these, and check what they print.
const runElsewhere = "examples/{activate,coder,configure,fan-out,order-desk,policy,trust,workflow}.ts"
const examples = globSync("examples/*.ts", { cwd: checkout, exclude: [runElsewhere] }).toSorted()

const tokensOf = (page: string) =>
  new MarkdownIt().parse(readFileSync(resolve(checkout, page), "utf8").replace(/^\uFEFF/, ""), {})

// Each block is padded with blank lines, so that a line number in an error is the page's own.
const blocks = pages.flatMap((page) =>
  tokensOf(page)
    .filter(({ info, type }) => type === "fence" && /^\s*(ts|typescript)(\s|$)/i.test(info))
    .map(({ content, map }) => {
      const line = map![0] + 1
      return { name: `${page}:${line}`, file: `${page}.${line}.ts`, code: "\n".repeat(line) + content }
    })
)

const root = temporaryFolder()
const project = join(root, "project")

// A user's project: `effect-capstan` is the checkout, and the folder above supplies every other package.
beforeAll(() => {
  writeFiles(project, {
    ...Object.fromEntries(blocks.map(({ code, file }) => [file, code])),
    "package.json": JSON.stringify({ type: "module" }),
    "tsconfig.json": JSON.stringify({
      extends: join(checkout, "tsconfig.json"),
      // Through a symlink, a declaration has no portable name for a package that its file does not import.
      compilerOptions: { declaration: false, declarationMap: false },
      include: blocks.map(({ file }) => file)
    })
  })
  mkdirSync(join(project, "node_modules"))
  symlinkSync(checkout, join(project, "node_modules/effect-capstan"))
  symlinkSync(join(checkout, "node_modules"), join(root, "node_modules"))
})

const modules = [
  ...blocks.map(({ code, file, name }) => ({ name, code, file: join(project, file) })),
  ...examples.map((name) => ({ name, code: readFileSync(join(checkout, name), "utf8"), file: join(checkout, name) }))
]

const isTest = ({ code }) => /from ["'](@effect\/)?vitest["']/.test(code)

/** Runs Node in an empty folder. The environment is made from nothing, so no provider's key is in it. */
const runNode = (args: ReadonlyArray<string>, signal: AbortSignal) => {
  const cwd = mkdtempSync(join(project, "cwd-"))
  const home = mkdtempSync(join(project, "home-"))
  const env = { PATH: process.env.PATH, HOME: home, TMPDIR: home, NODE_COMPILE_CACHE: COMPILE_CACHE, NO_COLOR: "1" }
  return succeed([process.execPath, ...args], { cwd, env, signal })
}

describe("code in the docs", { concurrent: true, timeout: 300_000 }, () => {
  it("type-checks", async () => {
    expect(blocks).not.toEqual([])
    await succeed([tool("effect-tsgo"), "tsc", ...ONE_CHECKER], { cwd: project })
  })

  // One worker takes them all, and imports Capstan as the programs do.
  it("passes, where it is a test", async ({ signal }) => {
    const include = modules.filter(isTest).map(({ file }) => file)
    const test = {
      include,
      isolate: false,
      maxWorkers: 1,
      testTimeout: 60_000,
      execArgv: FROM_SOURCE,
      experimental: { viteModuleRunner: false, nodeLoader: false },
      // A process that starts from a snapshot has no `console.Console`.
      disableConsoleIntercept: true
    }
    const config = { root: project, cacheDir: join(root, "cache"), test }
    writeFiles(project, { "vitest.config.mjs": `export default ${JSON.stringify(config)}` })
    const { stdout } = await runNode([tool("vitest"), "run", "--config", join(project, "vitest.config.mjs")], signal)
    expect(stdout).toContain(`Test Files  ${include.length} passed`)
  })

  it.for(modules.filter((each) => !isTest(each)).map(({ file, name }) => [name, file] as const))(
    "%s runs",
    ([, file], { signal }) => runNode([...FROM_SOURCE, file], signal)
  )
})

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page: string) => {
  const slugs = tokensOf(page)
    .filter((_, index, tokens) => tokens[index - 1]?.type === "heading_open")
    .map(({ children }) => children!.map(({ content }) => content).join(""))
    .map((title) =>
      title
        .toLowerCase()
        .replaceAll(/[^\p{L}\p{N} _-]/gu, "")
        .replaceAll(" ", "-")
    )
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length
    return earlier === 0 ? slug : `${slug}-${earlier}`
  })
}

const resolves = (page: string, link: string) => {
  const [path, anchor] = link.split("#").map(decodeURIComponent)
  const target = path ? join(checkout, dirname(page), path) : join(checkout, page)
  return existsSync(target) && (!anchor || !target.endsWith(".md") || anchorsOf(target).includes(anchor))
}

it.for(pages)("the relative links of %s resolve", (page) => {
  const links = tokensOf(page)
    .flatMap(({ children }) => children ?? [])
    .map((token) => token.attrGet("href") ?? token.attrGet("src"))
  expect(links.filter((link) => typeof link === "string" && !URL.canParse(link) && !resolves(page, link))).toEqual([])
})
