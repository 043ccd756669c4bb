import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import { serviceFlags, text, turnFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

const files = {
  file: Argument.String("FILE").pipe(Argument.withDescription("A module whose default export is an Eval.make(...)")),
  out: text("out", "FILE", "Write the report there too, as JSON"),
  baseline: text("baseline", "FILE", "A report from --out: exit with 1 if a score is now worse, beyond noise")
}

const flags = { ...serviceFlags, json: turnFlags.json }

export const evaluate = Command.make("eval", { files, flags }, ({ files, flags }) =>
  lazily(
    () => import("../eval.ts"),
    ({ evaluate }) => evaluate(files, flags)
  )
).pipe(
  Command.withDescription("Try variants of an agent on the same cases, and compare their scores."),
  Command.withExamples([
    { command: "capstan eval prompts.eval.ts --out baseline.json", description: "Run an eval, and save its report" },
    { command: "capstan eval prompts.eval.ts --baseline baseline.json", description: "Fail if a score has got worse" }
  ])
)
