/** Three reviewers read one change at once, and an editor merges what they find. Every answer is typed. */
import { Console, Effect, Layer, Schema } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { textOf } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"

const Finding = Schema.Struct({ line: Schema.Int, severity: Schema.Literals(["low", "high"]), note: Schema.String })
const Ruling = Schema.Struct({ approved: Schema.Boolean, summary: Schema.String })

const reviewers = ["security", "speed", "style"].map((topic) =>
  Agent.make({ name: topic, system: `You review code for ${topic}.`, output: Schema.Array(Finding) })
)
const editor = Agent.make({ name: "editor", system: "You rule on a review.", output: Ruling })

const review = Effect.fn("review")(function* (change: string) {
  const found = yield* Effect.forEach(reviewers, (each) => each.run(change).pipe(Effect.timeout("1 minute")), {
    concurrency: "unbounded"
  })
  const findings = found.flat().toSorted((a, b) => a.line - b.line)
  return { findings, ruling: yield* editor.run(JSON.stringify(findings)) }
})

// The reviewer of speed gets its severity wrong at first. It is told so, and answers again.
const model = Demo.layer({
  script: ({ system, messages }) => {
    const said = textOf(messages.at(-1)!.content)
    if (system.includes("rule on")) {
      const approved = !said.includes('"high"')
      return JSON.stringify({ approved, summary: approved ? "Ship it." : "Mend the serious finding first." })
    }
    if (system.includes("for security")) return '[{ "line": 2, "severity": "high", "note": "The id goes into SQL." }]'
    if (system.includes("for style")) return "[]"
    const severity = said.includes("does not fit") ? "low" : "minor"
    return JSON.stringify([{ line: 1, severity, note: "One query for each id." }])
  }
})

const Live = Capstan.layer({ agents: [editor, ...reviewers] }).pipe(Layer.provide(model))

const program = Effect.gen(function* () {
  const { findings, ruling } = yield* review('for (const id of ids)\n  db.run("DELETE FROM t WHERE id = " + id)')
  for (const { line, severity, note } of findings) yield* Console.log(`Line ${line} (${severity}): ${note}`)
  yield* Console.log(`${ruling.approved ? "Approved" : "Not approved"}. ${ruling.summary}`)
})

await Effect.runPromise(Effect.provide(program, Live))
