import MarkdownIt from "markdown-it"
import { existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { beforeAll, describe, expect, it } from "vitest"
import { docExamples } from "./docExamples.ts"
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

/** The comments that end a `console.log` line or stand directly below one, as lines of output. */
const outputInComments = (code: string) =>
  [...code.matchAll(/console\.log\(.*?((?:\s *\/\/ .*)+)/gi)]
    .map(([, comments]) => `${comments.replaceAll(/^ *\/\/ /gm, "").trim()}\n`)
    .join("") || undefined

/** The page's programs, and the steps in which it runs its named files. CONTRIBUTING.md describes both. */
const codeOf = (page: string) => {
  const tokens = tokensOf(page)
  /** The paragraph that opens at this token, if it ends in "prints:", and the block of text below it. */
  const statedAt = (index: number) => {
    const [open, paragraph, , fence] = tokens.slice(index, index + 4)
    if (open?.type !== "paragraph_open" || !paragraph.content.endsWith("prints:") || fence?.info !== "text") return
    const command = /`node (\S+\.ts\b[^`]*)`/.exec(paragraph.content)?.[1]
    return { output: fence.content, args: command?.match(/"[^"]*"|\S+/g)?.map((word) => word.replaceAll('"', "")) }
  }
  const programs = []
  const components = []
  const steps = []
  const named = {}
  let notRun
  for (const [index, { content, info, map, type }] of tokens.entries()) {
    const line = (map?.[0] ?? 0) + 1
    const name = `${page}:${line}`
    const stated = statedAt(index)
    if (stated?.args && Object.hasOwn(named, stated.args[0])) {
      // Steps share a folder until a file changes, so that no version is type-checked twice.
      const folder = notRun ? `${page}.${line}` : steps.at(-1).folder
      steps.push({ name, folder, files: { ...named }, ...stated })
      notRun = undefined
    }
    if (type !== "fence" || !/^\s*(tsx?|typescript)(\s|$)/i.test(info)) continue
    // Blank lines make a line number in an error the page's own.
    const code = "\n".repeat(line) + content
    const file = /\sfile=(\S+)/.exec(info)?.[1]
    if (/^\s*tsx/i.test(info)) {
      // A React component is only type-checked.
      components.push([`${page}.${line}.tsx`, code])
    } else if (file) {
      named[file] = code
      notRun = name
    } else {
      const output = statedAt(index + 1)?.output ?? outputInComments(content)
      programs.push({ name, file: `${page}.${line}.ts`, code, output })
    }
  }
  return { page, programs, components, steps, notRun }
}

const read = pages.map(codeOf)
const blocks = read.flatMap(({ programs }) => programs)
const sources = Object.fromEntries([
  ...docExamples,
  ...blocks.map(({ code, file }) => [file, code]),
  ...read.flatMap(({ components }) => components),
  ...read
    .flatMap(({ steps }) => steps)
    .flatMap(({ files, folder }) => Object.entries(files).map(([file, code]) => [join(folder, file), code]))
])

const root = temporaryFolder()
const project = join(root, "project")

// A user's project: `effect-capstan` is the checkout, and the folder above supplies every other package.
beforeAll(() => {
  writeFiles(project, {
    ...sources,
    "package.json": JSON.stringify({ type: "module" }),
    "tsconfig.json": JSON.stringify({
      extends: join(checkout, "tsconfig.json"),
      // Through a symlink, a declaration has no portable name for a package that its file does not import.
      compilerOptions: { declaration: false, declarationMap: false, jsx: "react-jsx" },
      include: Object.keys(sources)
    })
  })
  mkdirSync(join(project, "node_modules"))
  symlinkSync(checkout, join(project, "node_modules/effect-capstan"))
  symlinkSync(join(checkout, "node_modules"), join(root, "node_modules"))
})

const modules = [
  ...blocks.map((block) => ({ ...block, file: join(project, block.file) })),
  ...examples.map((name) => ({ name, code: readFileSync(join(checkout, name), "utf8"), file: join(checkout, name) }))
]

const isTest = ({ code }) => /from ["'](@effect\/)?vitest["']/.test(code)

const emptyFolder = () => mkdtempSync(join(project, "cwd-"))

/** Runs Node. The environment is made from nothing, so no provider's key is in it. */
const runNode = (args: ReadonlyArray<string>, signal: AbortSignal, cwd = emptyFolder()) => {
  const home = mkdtempSync(join(project, "home-"))
  const env = { PATH: process.env.PATH, HOME: home, TMPDIR: home, NODE_COMPILE_CACHE: COMPILE_CACHE, NO_COLOR: "1" }
  return succeed([process.execPath, ...args], { cwd, env, signal })
}

describe("code in the docs", { concurrent: true, timeout: 300_000 }, () => {
  it("type-checks", async () => {
    expect(blocks).not.toEqual([])
    expect(docExamples).not.toEqual([])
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
    // Vitest prints around what the tests print.
    for (const { name, output } of modules.filter(isTest)) if (output) expect(stdout, name).toContain(output)
  })

  it.for(modules.filter((each) => !isTest(each)).map((each) => [each.name, each] as const))(
    "%s runs",
    async ([, { file, output }], { signal }) => {
      const { stdout } = await runNode([...FROM_SOURCE, file], signal)
      if (output !== undefined) expect(stdout).toBe(output)
    }
  )

  it.for(read.filter(({ notRun, steps }) => notRun || steps.length > 0).map((each) => [each.page, each] as const))(
    "%s can be followed step by step",
    async ([, { notRun, steps }], { signal }) => {
      expect(notRun, 'No paragraph such as "`node main.ts` prints:" follows this named file').toBeUndefined()
      const cwd = emptyFolder()
      for (const { args, folder, name, output } of steps) {
        const { stdout } = await runNode(
          [...FROM_SOURCE, join(project, folder, args[0]), ...args.slice(1)],
          signal,
          cwd
        )
        expect(stdout, name).toBe(output)
      }
    }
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
