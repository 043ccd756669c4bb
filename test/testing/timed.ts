/** A subject that waits in every way. */
import { Clock, Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { Wait } from "effect-capstan/agent"
import { Timers } from "effect-capstan/channel"

const tool = (name, options) => Tool.make(name, options).annotate(Tool.Idempotent, true)
const Shipped = Schema.Struct({ parcel: Schema.String })
const Remind = Tool.make("remind", { parameters: Schema.Struct({ how: Schema.Literals(["once", "daily", "stop"]) }) })

export const depot = Plugin.make("depot")
  .tool(tool("ship"), () => Wait.forEvent("shipped", Shipped, { timeout: "3 days" }))
  .tool(tool("nap"), () => Effect.andThen(Wait.sleep(5), Wait.sleep("1 day")))
  .tool(tool("pay"), () => "Paid.")
  .guard("pay", ({ name }) => (name === "pay" ? Verdict.ask("Sure?") : Verdict.allow))

const reminders = Plugin.make("reminders").tool(Remind, ({ how }) =>
  Effect.flatMap(Clock.currentTimeMillis, (now) =>
    how === "stop"
      ? Timers.remove("mine")
      : Timers.add({ name: "mine", message: "Now!", ...(how === "once" ? { at: now + 1000 } : { cron: "0 0 * * *" }) })
  )
)

const kid = Agent.make({ name: "kid", plugins: [depot] })
const team = Plugin.make("team").agent(kid, { background: true })

export const subject = { agents: [Agent.make({ name: "clerk", plugins: [depot, reminders, team] })] }
