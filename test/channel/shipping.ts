import { Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Plugin } from "effect-capstan"
import { Wait } from "effect-capstan/agent"
import { textOf } from "effect-capstan/core"
import { call } from "../harness.ts"

export const settle = Effect.repeat(Effect.yieldNow, { times: 500 })
export const pass = (time) => Effect.all([settle, TestClock.adjust(time), settle])

const tool = (name) => Tool.make(name).annotate(Tool.Idempotent, true)
const Shipped = Schema.Struct({ parcel: Schema.String.check(Schema.makeFilter((id) => id.startsWith("P"))) })

export const shipping = () => {
  const [ordered, ids] = [[], []]
  const plugin = Plugin.make("shipping")
    .tool(tool("ship"), (_, { toolCallId }) => {
      ids.push(toolCallId)
      const first = Effect.sync(() => ordered.push(toolCallId))
      return Effect.map(
        Wait.forEvent("shipped", Shipped, { timeout: "3 days", start: first }),
        ({ parcel }) => `parcel ${parcel}`
      )
    })
    .tool(tool("nap"), () => Effect.as(Effect.andThen(Wait.sleep("1 day"), Wait.sleep("2 days")), "rested"))
    .tool(tool("blink"), () => Effect.as(Wait.sleep("1 millis"), "blinked"))
    .tool(Tool.make("careless"), () => Wait.sleep("1 day"))
  return { plugin, ordered, ids }
}

/** A message that is a tool's name calls that tool. Else the answer is the last line that was said. */
export const script = ({ messages }) => {
  const said = textOf(messages.at(-1).content)
  if (["ship", "nap", "blink", "careless", "hold"].includes(said)) return call(said)
  if (said === "pay") return call("pay", { amount: 1 })
  if (/^(bg|fg) /.test(said))
    return call("agent.start", { agent: "kid", task: said.slice(3), ...(said[0] === "b" && { background: true }) })
  return `re: ${said.split("\n").at(-1)}`
}
