import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

export const sandbox: BuiltIn = Plugin.make("sandbox")
