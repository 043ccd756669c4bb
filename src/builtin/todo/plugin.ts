import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

export const todo: BuiltIn = Plugin.make("todo")
