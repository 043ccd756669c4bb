/** A policy that will not take "done" for an answer until the checks have passed since the last change. */
import { Console, Effect, Layer, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Decision, type View } from "effect-capstan/agent"
import { textOf } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"

const Write = Tool.make("title.write", { parameters: Schema.Struct({ title: Schema.String }) })
const Check = Tool.make("title.check", { failure: Schema.String }).annotate(Tool.Readonly, true)

/** It reads the view and keeps nothing, so it decides the same after a restart. */
const checkFirst = ({ entries, isAnswered }: View) => {
  const last = entries
    .flatMap((entry) => (entry.kind === "message" && entry.message.role === "tool" ? [entry.message] : []))
    .at(-1)
  // With no answer, the ordinary loop decides.
  if (!isAnswered || last === undefined) return undefined
  if (last.name !== Check.name) return Decision.callTools([{ name: Check.name }])
  return last.status === "ok" ? undefined : Decision.callModel("The check has not passed. Mend the title.")
}

let title = ""

const titles = Plugin.make("titles")
  .tool(Write, (given) => void (title = given.title))
  .tool(Check, () => (title.length <= 20 ? Effect.succeed("It fits.") : Effect.fail("It is over 20 characters.")))
  .policy("check-first", checkFirst)

const writer = Agent.make({ name: "writer", plugins: [titles], budget: { steps: 12 } })

const write = (text: string) => ({ calls: [{ name: Write.name, arguments: { title: text } }] })

// This model never checks its own work, and shrugs off a failure.
const model = Demo.layer({
  script: [
    write("On the Winding of Tapes, and Why"),
    "Done.",
    "Close enough.",
    write("Winding Tapes"),
    "Done.",
    "It fits."
  ]
})

await writer.stream("Write a short title.").pipe(
  Stream.runForEach((event) => {
    if (event.kind === "tool_result") return Console.log(`${event.name} ${event.status}: ${textOf(event.content)}`)
    return event.kind === "final" ? Console.log(`The title is "${title}".`) : Effect.void
  }),
  Effect.provide(Capstan.layer({ agents: [writer] }).pipe(Layer.provide(model))),
  Effect.runPromise
)
