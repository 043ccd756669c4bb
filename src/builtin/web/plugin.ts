import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

export const web: BuiltIn = Plugin.make("web")
