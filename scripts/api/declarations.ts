/** What a built package declares, through each subpath of its `exports`. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { type Node, SyntaxKind } from "typescript/ast"
import * as Is from "typescript/ast/is"
import { API, type Checker, type Symbol, SymbolFlags } from "typescript/sync"

const isTagged = (node: Node) => (node.jsDoc ?? []).some((comment) => comment.getText().includes("@internal"))

/** A member is outside the promise if it is private, has a name that starts with `~`, or is tagged `@internal`. */
const isInternal = (node: Node) =>
  (Is.isPropertySignatureDeclaration(node) || Is.isClassElement(node)) &&
  (/^(private |#private|(readonly|get) "~)/.test(node.getText()) || isTagged(node))

/** Whether an export gives the type alone, of what may also be a value. */
export const isTypeOnly = ({ declarations: [first] }: Symbol) => {
  const node = first?.resolve()
  return !!node && Is.isExportSpecifier(node) && (node.isTypeOnly || node.parent.parent.isTypeOnly)
}

const childrenOf = (node: Node) => [...node.childrenIter()]

/** The text of a node, with its internal members cut out. */
const textOf = (node: Node): string => {
  const { text } = node.getSourceFile()
  let [kept, from] = ["", node.getStart()]
  for (const child of childrenOf(node)) {
    if (!isInternal(child)) kept += text.slice(from, child.getStart()) + textOf(child)
    from = child.getEnd()
  }
  return kept + text.slice(from, node.getEnd())
}

/** Leaves out what may change while the API does not: comments, and the files that types come from. */
const tidy = (text: string) =>
  text
    .replaceAll(/\s*\/\*\*[^]*?\*\//g, "")
    .replaceAll(/import\("[^"]*"\)\./g, "")
    .replaceAll(/\b([A-Z]\w*)\.\1\b/g, "$1")
    .replaceAll(/^(export )?(declare )?|;$/gm, "")
    .replaceAll(/^ +/gm, (blanks) => blanks.slice(blanks.length / 2))
    // The constructor of every `Data.TaggedError`, which Effect declares.
    .replace(/^const \w+_base: new <A extends Record<string, any>[^]*?_tag: ("\w+")[^]*/, "// Data.TaggedError($1)")

/** Stands before an export that would have nothing to show in an editor's tooltip. */
export const UNDOCUMENTED = "// No doc comment: "

const byName = (a: Symbol, b: Symbol) => a.name.localeCompare(b.name, "en")

const reader = (checker: Checker, dist: string) => {
  const resolved = (symbol: Symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)
  const isModule = (symbol: Symbol) => symbol.declarations.some(({ kind }) => kind === SyntaxKind.SourceFile)
  const statementsOf = (symbol: Symbol) =>
    symbol.declarations
      .flatMap((handle) => handle.resolve() ?? [])
      .map((node) => (Is.isVariableDeclaration(node) ? node.parent.parent : node))
      .filter((node) => Is.isSourceFile(node.parent) && node.getSourceFile().fileName.startsWith(dist))
  /** A value and a type of the same name each need a comment. A destructured export has no statement to hold one. */
  const isDocumented = (symbol: Symbol) => {
    const statements = statementsOf(symbol)
    return statements.length > 0 && statements.every(({ jsDoc }) => jsDoc?.length)
  }
  const mentionedIn = (node: Node): Array<Symbol> => {
    if (isInternal(node)) return []
    const symbol = Is.isIdentifier(node) ? checker.getSymbolAtLocation(node) : undefined
    return symbol ? [resolved(symbol)] : childrenOf(node).flatMap(mentionedIn)
  }

  const shown = new Set<Symbol>()
  const mentioned = new Set<Symbol>()

  const declare = (symbol: Symbol): string => {
    shown.add(symbol)
    const statements = statementsOf(symbol)
    const others = statements.flatMap(mentionedIn).filter((other) => !isModule(other) && statementsOf(other).length > 0)
    for (const other of others) mentioned.add(other)
    const bases = others.filter((other) => other.name === `${symbol.name}_base` && !shown.has(other))
    return [...bases.map(declare), ...statements.map((node) => tidy(textOf(node)))].join("\n")
  }

  const exportsOf = (module: Symbol): string =>
    checker
      .getExportsOfModule(module)
      .filter((exported) => isModule(resolved(exported)) || !statementsOf(resolved(exported)).some(isTagged))
      .toSorted(byName)
      .map((exported) => {
        const [{ name }, symbol] = [exported, resolved(exported)]
        if (isModule(symbol)) return `namespace ${name} {\n${exportsOf(symbol).replaceAll(/^(?=.)/gm, "  ")}\n}`
        const as = name === symbol.name ? "" : ` as ${name}`
        const how = symbol.flags & SymbolFlags.Value && isTypeOnly(exported) ? `${as}, only its type` : as
        if (shown.has(symbol)) return `// ${symbol.name}, above, is exported here too${how}`
        const lack = isDocumented(symbol) ? "" : `${UNDOCUMENTED}${name}\n`
        return lack + (how && `// exported${how}\n`) + declare(symbol)
      })
      .join("\n\n")

  /** The set grows while it is walked. */
  const unexported = () => {
    const texts = []
    for (const symbol of mentioned) if (!shown.has(symbol)) texts.push({ symbol, text: declare(symbol) })
    return texts
      .toSorted((a, b) => byName(a.symbol, b.symbol))
      .map(({ text }) => text)
      .join("\n\n")
  }

  return { exportsOf, unexported }
}

/** Effect's AG-UI Schemas, in `Api`, skip unknown parts on the wire. What they decode to has no `any`. */
const AG_UI_WIRE = ", Schema.Any]>>, never, never>"

/** The lines that have `any` as a type. */
export const linesWithAny = (text: string) =>
  text
    .split("\n")
    .filter((line) => /\bany\b|\bSchema\.Any\b/.test(line.replace(AG_UI_WIRE, "").replaceAll(/"[^"]*"/g, "")))

/** A heading and a text for each subpath of the package in `folder`, and for the types that those only mention. */
export const declarations = (folder: string): Array<readonly [string, string]> => {
  const manifest: { name: string; exports: Record<string, string | { default: string }> } = JSON.parse(
    readFileSync(join(folder, "package.json"), "utf8")
  )
  const entries = Object.entries(manifest.exports).flatMap(([subpath, target]) =>
    typeof target === "string"
      ? []
      : [{ name: manifest.name + subpath.slice(1), file: join(folder, target.default.replace(/js$/, "d.ts")) }]
  )
  const api = new API({ cwd: folder })
  try {
    const files = entries.map(({ file }) => file)
    const { checker } = api.createProgram(files, { strict: true, types: [] }).getProject()
    const { exportsOf, unexported } = reader(checker, join(folder, "dist"))
    return [
      ...entries.map(({ file, name }) => [name, exportsOf(checker.getSymbolOfSourceFile(file)!)] as const),
      ["Not exported: their shapes are promised, and their names are not", unexported()]
    ]
  } finally {
    api.close()
  }
}
