import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

export const shell: BuiltIn = Plugin.make("shell")
