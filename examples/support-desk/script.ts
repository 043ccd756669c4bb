/** Plays the model for a shop that has none. It knows a few phrases. */
import { type Message, type ModelRequest, textOf } from "effect-capstan/core"
import type { Demo } from "effect-capstan/provider"

const call = (name: string, given = {}): Demo.Reply => ({ calls: [{ name, arguments: given }] })

/** Capstan's own notes, as at a handoff, have the role of a user too. */
const isFromCustomer = ({ role, content }: Message) =>
  role === "user" && !textOf(content).startsWith("This is not from the user.")

export const script = ({ system, messages, tools }: ModelRequest): Demo.Reply => {
  const { content } = messages.findLast(isFromCustomer)!
  const said = textOf(content)
  const last = messages.at(-1)!

  if (system.includes("You sum up")) {
    const asked = said.match(/(?<=^user: )(?!This is not from).*/gm) ?? []
    return JSON.stringify({
      summary: `The customer said: ${asked.join(" / ")}`,
      mood: /!/.test(said) ? "upset" : "calm"
    })
  }
  if (last.role === "tool" && last.name === "list_orders") return "Those are your orders."
  // The result of a call that has outlasted later messages comes in a note.
  const late = /earlier call to refund.* \((\w+)\):/.exec(textOf(last.content))?.[1]
  const refund = last.role === "tool" && last.name === "refund" ? last.status : late
  if (refund) return refund === "ok" ? "The money is on its way." : "I could not make that refund."

  const [, amount, order] = /refund \$?(\d+) on order (\d+)/i.exec(said) ?? []
  if (order)
    return tools.some(({ name }) => name === "refund")
      ? call("refund", { order: Number(order), amount: Number(amount) })
      : call("agent.handoff", { agent: "billing" })
  if (/orders/i.test(said)) return call("list_orders")
  if (typeof content !== "string" && content.some(({ type }) => type !== "text")) return "Thank you, I have the file."
  return `I read "${said}". Try "Show my orders" or "Refund $40 on order 1".`
}
