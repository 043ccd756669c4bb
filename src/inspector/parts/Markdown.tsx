/** Markdown's tokens become elements, with no HTML in between. Raw HTML is text, and an image is a link. */
import markdownIt, { type Token } from "markdown-it"
import { type ComponentChild, h } from "preact"
import { useMemo } from "preact/hooks"
import { Clipped, Diff } from "./Text.tsx"

const parser = markdownIt({ breaks: true })

const linked = (address: unknown, children: ComponentChild) =>
  typeof address === "string" && /^(https?|mailto):/i.test(address) ? (
    <a href={address} title={address} target="_blank" rel="noreferrer noopener">
      {children}
    </a>
  ) : (
    <span>{children}</span>
  )

const leafOf = (token: Token): ComponentChild => {
  switch (token.type) {
    case "inline":
      return nodesOf(token.children ?? [])
    case "code_inline":
      return <code>{token.content}</code>
    case "fence":
    case "code_block":
      return token.info.trim() === "diff" ? <Diff text={token.content} /> : <pre class="code">{token.content}</pre>
    case "image":
      return linked(token.attrGet("src"), `[image: ${token.content}]`)
    case "softbreak":
    case "hardbreak":
      return <br />
    case "hr":
      return <hr />
    default:
      return token.content
  }
}

/** The tag is the parser's own, and no attribute comes from the text but a link's address and a list's start. */
const elementOf = (opening: Token, children: Array<ComponentChild>): ComponentChild => {
  if (opening.hidden) return children
  if (opening.tag === "a") return linked(opening.attrGet("href"), children)
  if (opening.tag === "ol") return <ol start={Number(opening.attrGet("start") ?? 1)}>{children}</ol>
  return h(opening.tag, { class: /right|center/.exec(`${opening.attrGet("style")}`)?.[0] }, children)
}

const nodesOf = (tokens: ReadonlyArray<Token>): Array<ComponentChild> => {
  const open: Array<{ readonly opening: Token; readonly before: Array<ComponentChild> }> = []
  let nodes: Array<ComponentChild> = []
  for (const token of tokens) {
    if (token.nesting === 0) nodes.push(leafOf(token))
    else if (token.nesting === 1) {
      open.push({ opening: token, before: nodes })
      nodes = []
    } else {
      const { before, opening } = open.pop()!
      before.push(elementOf(opening, nodes))
      nodes = before
    }
  }
  return nodes
}

/** The parser drops what is nested deeper than its limit, and a view has a stack. */
const DEEPEST = 40

const isTooDeep = (tokens: ReadonlyArray<Token>): boolean =>
  tokens.some(({ children, level }) => level > DEEPEST || isTooDeep(children ?? []))

const Parsed = ({ text }: { text: string }) =>
  useMemo(() => {
    const tokens = parser.parse(text, {})
    return <div class="markdown">{isTooDeep(tokens) ? <pre class="code">{text}</pre> : nodesOf(tokens)}</div>
  }, [text])

export const Markdown = ({ text }: { text: string }) => (
  <Clipped text={text}>{(shown) => <Parsed text={shown} />}</Clipped>
)
