import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

export const mcp: BuiltIn = Plugin.make("mcp")
