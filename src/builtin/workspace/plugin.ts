import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

export const workspace: BuiltIn = Plugin.make("workspace")
