import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import { serviceFlags, text, toggle, turnFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

const options = {
  file: Argument.String("FILE").pipe(Argument.withDescription("A module whose default export is an Eval.make(...)")),
  output: text("output", "FILE", "Write the report there too, as JSON"),
  baseline: text("baseline", "FILE", "A report from --output: exit with 1 if a score is now worse, beyond noise"),
  fresh: toggle("fresh", "Take every run again, and reuse none that is stored")
}

const flags = { ...serviceFlags, json: turnFlags.json }

export const evaluate = Command.make("eval", { options, flags }, ({ options, flags }) =>
  lazily(
    () => import("../eval.ts"),
    ({ evaluate }) => evaluate(options, flags)
  )
).pipe(
  Command.withDescription("Try variants of an agent on the same cases, and compare their scores."),
  Command.withExamples([
    { command: "capstan eval prompts.eval.ts --output baseline.json", description: "Run an eval, and save its report" },
    { command: "capstan eval prompts.eval.ts --baseline baseline.json", description: "Fail if a score has got worse" }
  ])
)
