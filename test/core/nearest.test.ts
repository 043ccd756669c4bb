import { expect, it } from "vitest"
import { didYouMean } from "../../src/core/text/nearest.ts"

const names = ["help", "model", "sessions", "new", "fork", "handoff", "compact", "exit", "fs"]

it.each(Object.entries({ modle: "model", HLEP: "help", sess: "sessions", compcat: "compact", fss: "fs", exi: "exit" }))(
  "takes %s for %s",
  (given, meant) => expect(didYouMean(given, names)).toBe(` Did you mean "${meant}"?`)
)

it.each(["cost", "skills", "undo", "config", "x", "", "context"])("suggests nothing for %j", (given) =>
  expect(didYouMean(given, names)).toBe("")
)
