/** The placeholders in a skill's instructions, as Claude Code has them. */
import type { Skill } from "./discover.ts"

const PLACEHOLDER = /\$\{CLAUDE_SKILL_DIR\}|\$ARGUMENTS\[(\d+)\]|\$(\w+)/g

/** It makes one pass, so what was typed is never itself filled in. A placeholder with no value stays as it is. */
export const filled = ({ instructions, folder, parameters }: Skill, typed: string | undefined) => {
  const words = typed?.match(/"[^"]*"|'[^']*'|\S+/g)?.map((word) => word.replace(/^(["'])(.*)\1$/s, "$2")) ?? []
  return instructions.replace(PLACEHOLDER, (whole, index?: string, word?: string) => {
    const name = index ?? word
    if (name === undefined) return folder
    if (name === "ARGUMENTS") return typed ?? whole
    return words[/^\d+$/.test(name) ? Number(name) : parameters.indexOf(name)] ?? whole
  })
}
