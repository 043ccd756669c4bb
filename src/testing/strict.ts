/** What a strict provider would refuse in a request. */
import { callsOf, isBlank } from "../core/Message.ts"
import type { ModelRequest } from "../core/ModelRequest.ts"
import { wireName } from "../core/text/wireName.ts"

const pairing = (messages: ModelRequest["messages"]) => {
  const problems: Array<string> = []
  const seen = new Set<string>()
  const open = new Set<string>()
  const close = () => {
    for (const id of open) problems.push(`the call "${id}" is not followed by its result`)
    open.clear()
  }
  for (const message of messages) {
    if (message.role === "tool") {
      if (!open.delete(message.callId)) problems.push(`the result for "${message.callId}" follows no open call`)
      continue
    }
    close()
    if (message.role === "user") {
      if (isBlank(message.content)) problems.push("a user message is empty")
      continue
    }
    for (const { id } of callsOf(message)) {
      if (seen.has(id)) problems.push(`two calls have the id "${id}"`)
      seen.add(id)
      open.add(id)
    }
  }
  close()
  return problems
}

/** Every reason to refuse this request. A good one has none. */
export const problemsWith = ({ messages, tools, maxTokens, toolChoice }: ModelRequest): Array<string> => {
  const problems = pairing(messages)
  const check = (holds: boolean, otherwise: string) => holds || problems.push(otherwise)
  check(messages.length > 0, "there are no messages")
  check(messages.at(-1)?.role !== "assistant", "the last message is the model's own")
  check(new Set(tools.map(({ name }) => wireName(name))).size === tools.length, "two tools have the same name")
  for (const { name, parameters } of tools) {
    check(parameters.type === "object" || "$ref" in parameters, `the parameters of "${name}" are not an object`)
  }
  check(toolChoice !== "required" || tools.length > 0, "a tool is required, and there are none")
  check(maxTokens === undefined || (Number.isInteger(maxTokens) && maxTokens > 0), `maxTokens is ${maxTokens}`)
  return problems
}
