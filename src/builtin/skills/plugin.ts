import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

export const skills: BuiltIn = Plugin.make("skills")
