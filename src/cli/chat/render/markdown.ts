/** Markdown for a terminal. Text is made printable after it is parsed, when entities and links have been decoded. */
import markdownIt, { type Token } from "markdown-it"
import { oneLine, printable } from "../../render/text.ts"
import { grid } from "./grid.ts"
import { hang, type Lines, type Look, narrower, paint, type Style, untabbed, wrap } from "./look.ts"

// A definition could change a link that has been printed already, so it is shown as it is written.
const parser = markdownIt().disable("reference")

/** A token, with those between it and the one that closes it. */
interface Node {
  readonly token: Token
  readonly children: Array<Node>
}

const treeOf = (tokens: ReadonlyArray<Token>) => {
  const open: Array<Array<Node>> = [[]]
  for (const token of tokens) {
    if (token.nesting === -1) open.pop()
    else {
      const node = { token, children: treeOf(token.children ?? []) }
      open.at(-1)!.push(node)
      if (token.nesting === 1) open.push(node.children)
    }
  }
  return open[0]!
}

const SPANS: Record<string, Style> = { strong_open: "bold", em_open: "italic", s_open: "strikethrough" }

const plainOf = (nodes: ReadonlyArray<Node>): string =>
  nodes.map(({ token, children }) => (children.length > 0 ? plainOf(children) : token.content)).join("")

/** With no colours, a span keeps its marks. A link always shows where it leads. */
const inline = (look: Look, nodes: ReadonlyArray<Node>, ...styles: ReadonlyArray<Style>): string =>
  nodes
    .map(({ token, children }) => {
      const mark = look.hasColors ? "" : token.markup
      const span = SPANS[token.type]
      if (span !== undefined) return mark + inline(look, children, ...styles, span) + mark
      switch (token.type) {
        case "inline":
          return inline(look, children, ...styles)
        case "softbreak":
        case "hardbreak":
          return "\n"
        case "code_inline":
          return mark + paint(look, printable(token.content), ...styles, "cyan") + mark
        case "link_open":
        case "image": {
          const address = oneLine(String(token.attrGet("href") ?? token.attrGet("src")))
          const text = inline(look, children, ...styles, "underline")
          return plainOf(children) === address ? text : `${text} ${paint(look, `(${address})`, "dim")}`
        }
        default:
          return paint(look, printable(token.content), ...styles)
      }
    })
    .join("")

const DIFF: Record<string, Style> = { "+": "green", "-": "red", "@": "dim" }

/** Code is neither wrapped nor indented, so that it can be copied. */
const code = (look: Look, { content, info, markup }: Token): Lines => {
  const language = oneLine(info)
  const lines = untabbed(printable(content))
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => paint(look, line, ...(language === "diff" ? [DIFF[line[0] ?? ""] ?? []].flat() : ["cyan" as const])))
  const fence = markup || "```"
  return [paint(look, fence + language, "dim"), ...lines, paint(look, fence, "dim")]
}

const list = (look: Look, { token, children: items }: Node): Lines => {
  const start = Number(token.attrGet("start") ?? 1)
  const markOf = (at: number) => (token.tag === "ol" ? `${start + at}. ` : "• ")
  const { length } = markOf(items.length - 1)
  return items.flatMap(({ children }, at) => {
    const lines = children.flatMap((child, place) => [
      ...(place > 0 && child.token.type === "paragraph_open" ? [""] : []),
      ...block(narrower(look, length), child)
    ])
    return hang(paint(look, markOf(at).padStart(length), "dim"), lines.length > 0 ? lines : [""])
  })
}

const table = (look: Look, { children: parts }: Node): Lines => {
  const rows = parts.flatMap(({ children }) => children).map(({ children }) => children)
  const isRight = (rows[0] ?? []).map(({ token }) => token.attrGet("style") === "text-align:right")
  const cells = rows.map((row, at) =>
    row.map(({ children }) => (at ? inline(look, children) : inline(look, children, "bold")))
  )
  return grid(look, cells, isRight)
}

const block = (look: Look, node: Node): Lines => {
  const { token, children } = node
  switch (token.type) {
    case "heading_open":
      return wrap(look, `${paint(look, "#".repeat(Number(token.tag[1])), "dim")} ${inline(look, children, "bold")}`)
    case "fence":
    case "code_block":
      return code(look, token)
    case "bullet_list_open":
    case "ordered_list_open":
      return list(look, node)
    case "blockquote_open":
      return blocks(narrower(look, 2), children).map((line) => `${paint(look, "│", "dim")} ${line}`)
    case "table_open":
      return table(look, node)
    case "hr":
      return [paint(look, "─".repeat(Math.min(look.width, 40)), "dim")]
    default:
      return wrap(look, inline(look, children))
  }
}

const blocks = (look: Look, nodes: ReadonlyArray<Node>): Lines =>
  nodes
    .map((node) => block(look, node))
    .flatMap((lines) => (lines.length > 0 ? ["", ...lines] : []))
    .slice(1)

/** The parser takes a lone CR for a line's end. It is written out instead, as everywhere else. */
const withOneLineEnd = (source: string) => source.replaceAll("\r\n", "\n").replace(/\r(?!$)/g, printable)

/** The parser leaves out what is nested too deep, so such a text is shown as it is written. */
export const markdown = (look: Look, source: string): Lines => {
  const tokens = parser.parse(withOneLineEnd(source), {})
  const isTooDeep = tokens.some(({ level }) => level >= parser.options.maxNesting - 1)
  return isTooDeep ? wrap(look, printable(source)) : blocks(look, treeOf(tokens))
}

/** Divides text that is still growing: into the blocks that nothing further can change, and the rest. */
export const splitSettled = (source: string): readonly [settled: string, rest: string] => {
  const lines = withOneLineEnd(source).split("\n")
  // The last line may yet turn out to go on with the block before it.
  const tokens = parser.parse(lines.slice(0, -1).join("\n"), {})
  const [start = 0] = tokens.findLast(({ level, map }) => level === 0 && map !== null)?.map ?? []
  return [lines.slice(0, start).join("\n"), lines.slice(start).join("\n")]
}
