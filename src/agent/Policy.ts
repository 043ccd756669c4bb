import * as Data from "effect/Data"
import type { View } from "./View.ts"

/** What the loop does next. */
export type Decision = Data.TaggedEnum<{ CallModel: {}; CallTools: {}; Finish: {} }>
export const Decision = Data.taggedEnum<Decision>()

/** The ordinary loop: run what the model asks for, until it answers. */
export const defaultPolicy = (view: View): Decision => {
  if (view.openCalls.length > 0) return Decision.CallTools()
  return view.isAnswered ? Decision.Finish() : Decision.CallModel()
}
