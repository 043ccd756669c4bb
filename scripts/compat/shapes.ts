/** Has the compiler compare each export of the release with today's. */
import { Record } from "effect"
import { globSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { API, type Symbol, SymbolFlags } from "typescript/sync"
import { SyntaxKind } from "typescript/ast"
import { isTypeOnly } from "../api/declarations.ts"
import { checkout, type Site, typeCheck, writeFiles } from "./site.ts"

/** Only Capstan makes these, so they may gain required members. A user may write a value of any other type. */
const MADE_BY_CAPSTAN = ["Agent", "Plugin", "RouterService", "Run", "ToolAction"]

/** One member of an interface or class, as the compiler prints it, with its comment. */
const MEMBER =
  /^( {4}\/\*\*(?:(?!\*\/)[^])*\*\/\n)? {4}(?:readonly |get )?([\w#"~]+)(?:.*[{([]\n[^]*?^ {4}\S.*;|.*;)\n/gm

const BODY = new RegExp(`^export (?:interface|declare class) (${MADE_BY_CAPSTAN.join("|")})\\b[^]*?^}`, "gm")

/** Two copies of a class with private members never fit each other. The `~` members that stay carry type parameters. */
const isInternal = (name: string, comment = "") =>
  comment.includes("@internal") || /^(#|"~(?!(needs|config)"))/.test(name)

const declarationsOf = (build: string) =>
  Record.fromIterableWith(globSync("**/*.d.ts", { cwd: join(build, "dist") }), (file) => [
    file,
    readFileSync(join(build, "dist", file), "utf8")
      .replaceAll(MEMBER, (member, comment, name) => (isInternal(name, comment) ? "" : member))
      // The builder's methods give builders without end. What they infer is checked by the release's `.types.ts` files.
      .replaceAll(/(?<=(?:\):|=>) )Plugin<.*>;$/gm, "object;")
  ])

/** Cuts what may be added: members of the types that Capstan makes, kinds of entry, and the report that `Test.check` gives in place of nothing. */
const withoutAdditions = (today: Record<string, string>, old: Record<string, string>) => {
  const bodies = [...Object.values(old).join("\n").matchAll(BODY)]
  const had = new Set(
    bodies.flatMap(([body, type]) => [...body.matchAll(MEMBER)].map(([, , name]) => `${type}.${name}`))
  )
  return Record.map(today, (text) =>
    text
      .replaceAll(BODY, (body, type) =>
        body.replaceAll(MEMBER, (member, _, name) => (had.has(`${type}.${name}`) ? member : ""))
      )
      .replace(/(const check: .*), \w*Report, /, "$1, undefined, ")
      .replace(
        "type Entry = typeof Entry.Type",
        'type Entry = Extract<typeof Entry.Type, Pick<import("../../old/tape/index.js").Entry, "kind">>'
      )
  )
}

/** These work out their requirements from their agents and plugins, so they are compared with one of each. */
const TAKE_AGENTS = /^(Capstan.layer|Cluster.layer|Test.(check|crashEverywhere|layer|replay|simulate))$/

const given = (side: string) =>
  `<import("./${side}/index.js").Agent.Agent<"a", "b">, import("./${side}/index.js").Plugin.Plugin<"c", "a" | "d">>`

const clientOf = (side: string) => `import("effect/http-api").HttpApiClient.ForApi<typeof ${side}.Api>`

const valueComparison = (name: string) => {
  // These two list their parts in their types. Entries are compared as the type `Entry`, and routes through a client.
  if (name === "Entry") return "fits<object>(New.Entry)"
  if (name === "Api") return `fits<Omit<${clientOf("Old")}, "tape">>(a<${clientOf("New")}>())`
  if (!TAKE_AGENTS.test(name)) return `fits<typeof Old.${name}>(New.${name})`
  return `fits<typeof Old.${name}${given("old")}>(New.${name}${given("new")})`
}

/** Statements that compile only if each export of the release's subpath is there today, and can be used as it was. */
const comparisons = (release: string) => {
  const { exports } = JSON.parse(readFileSync(join(release, "package.json"), "utf8"))
  const files = Object.values<{ default?: string }>(exports).flatMap(
    (target) => target.default?.slice("./dist/".length) ?? []
  )
  const declared = (file: string) => join(release, "dist", file.replace(/js$/, "d.ts"))
  const api = new API({ cwd: release })
  try {
    const { checker } = api.createProgram(files.map(declared), { strict: true, types: [] }).getProject()
    const linesOf = (module: Symbol, prefix: string): Array<string> =>
      checker.getExportsOfModule(module).flatMap((exported) => {
        const name = prefix + exported.name
        const symbol = exported.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported
        if (symbol.declarations.some(({ kind }) => kind === SyntaxKind.SourceFile)) return linesOf(symbol, `${name}.`)
        const nodes = symbol.declarations.flatMap((handle) => handle.resolve() ?? [])
        const parameters = nodes
          .flatMap((node) => [...node.childrenIter()])
          .filter(({ kind }) => kind === SyntaxKind.TypeParameter)
        const needed = parameters.filter((node) => !/ = /.test(node.getText())).map(() => "never")
        const type = needed.length === 0 ? name : `${name}<${needed.join(", ")}>`
        const isValue = symbol.flags & SymbolFlags.Value && !isTypeOnly(exported)
        const isType = symbol.flags & SymbolFlags.Type
        return [
          ...(isValue ? [valueComparison(name)] : []),
          ...(isType ? [`fits<Old.${type}>(a<New.${type}>())`, `fits<New.${type}>(a<Old.${type}>())`] : [])
        ]
      })
    return Record.fromIterableWith(files, (file) => [
      file.replaceAll("/", "-").replace(/js$/, "ts"),
      [
        `import * as Old from "./old/${file}"`,
        `import * as New from "./new/${file}"`,
        "declare const a: <T>() => T, fits: <T>(value: T) => void",
        ...linesOf(checker.getSymbolOfSourceFile(declared(file))!, "")
      ].join("\n")
    ])
  } finally {
    api.close()
  }
}

export const checkShapes = async ({ release, root }: Site) => {
  const folder = join(root, "shapes")
  const compared = comparisons(release)
  const old = declarationsOf(release)
  writeFiles(join(folder, "old"), old)
  writeFiles(join(folder, "new"), withoutAdditions(declarationsOf(checkout), old))
  writeFiles(folder, compared)
  await typeCheck(folder, Object.keys(compared))
  return `${Object.values(compared).join("\n").match(/^fits/gm)!.length} comparisons`
}
