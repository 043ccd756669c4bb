/** Reads a rich message, which has blocks in place of text. */
import type { PhotoSize, RichBlock, RichMessage, RichText } from "grammy/types"

export const quoted = (text: string) => text.replace(/^/gm, "> ")

/** Stands for an attachment that the model does not get. */
export const leftOut = (kind: string) => `[${kind}, not shown]`

const MARKUP: Partial<Record<string, string>> = { bold: "**", italic: "*", strikethrough: "~~", code: "`" }

const lines = (...all: ReadonlyArray<string>) => all.filter((line) => line !== "").join("\n")

/** Gives the message as Markdown, its mentions and commands, and its photos. */
export const readRich = ({ blocks }: RichMessage) => {
  const marks: Array<{ readonly type: string; readonly text: string; readonly user?: { readonly id: number } }> = []
  const photos: Array<Array<PhotoSize>> = []

  const inline = (node: RichText = ""): string => {
    if (typeof node === "string") return node
    if (Array.isArray(node)) return node.map(inline).join("")
    if (node.type === "custom_emoji") return node.alternative_text
    if (node.type === "mathematical_expression") return `$${node.expression}$`
    if (node.type === "button") return `[${inline(node.button.text)}]`
    const text = "text" in node ? inline(node.text) : ""
    if (node.type === "url") return text === node.url ? text : `[${text}](${node.url})`
    if (node.type === "mention" || node.type === "text_mention" || node.type === "bot_command")
      marks.push({ ...node, text })
    const markup = MARKUP[node.type] ?? ""
    return markup + text + markup
  }

  const body = (block: RichBlock): string => {
    switch (block.type) {
      case "heading":
        return `${"#".repeat(block.size)} ${inline(block.text)}`
      case "pre":
        return lines(`\`\`\`${block.language ?? ""}`, inline(block.text), "```")
      case "mathematical_expression":
        return `$$${block.expression}$$`
      case "divider":
        return "---"
      case "anchor":
        return ""
      case "list":
        return lines(
          ...block.items.map(({ label, has_checkbox, is_checked, blocks }) => {
            const box = has_checkbox ? `[${is_checked ? "x" : " "}] ` : ""
            return `${label} ${box}${all(blocks).replaceAll("\n", "\n  ")}`
          })
        )
      case "table":
        return lines(...block.cells.map((row) => `| ${row.map(({ text }) => inline(text)).join(" | ")} |`))
      case "details":
        return lines(inline(block.summary), all(block.blocks))
      case "buttons":
        return block.buttons.map((button) => inline({ type: "button", button })).join(" ")
      case "photo":
        photos.push(block.photo)
        return "[photo]"
      default:
        return "blocks" in block ? all(block.blocks) : "text" in block ? inline(block.text) : leftOut(block.type)
    }
  }

  const whole = (block: RichBlock) => {
    const below = block.type === "table" ? { text: block.caption } : "caption" in block ? block.caption : undefined
    const signed = below ?? block
    const text = lines(body(block), inline(below?.text), "credit" in signed ? inline(signed.credit) : "")
    return block.type.endsWith("quote") ? quoted(text) : text
  }

  const all = (list: ReadonlyArray<RichBlock>) => list.map(whole).filter(Boolean).join("\n\n")

  return { text: all(blocks), marks, photos }
}
