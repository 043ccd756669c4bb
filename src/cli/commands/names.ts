/** The names that the command has taken. They are apart from the commands, which load the plugins that must avoid them. */

/** No plugin's command may have one of these names. */
export const stockNames = [
  "run",
  "chat",
  "resume",
  "approvals",
  "approve",
  "deny",
  "answer",
  "tape",
  "plugins",
  "mcp",
  "gateway",
  "worker",
  "inspect",
  "onboard",
  "doctor"
] as const

/** No plugin's slash command may have one of these names. */
export const slashNames = ["help", "model", "sessions", "new", "fork", "handoff", "compact", "exit"] as const
