import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

export const memory: BuiltIn = Plugin.make("memory")
