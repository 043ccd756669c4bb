/** What the mock model and its clients agree on. */
export const MODEL = "mock"
export const API_KEY = "mock"
export const SYSTEM = "You add numbers."

export const TOOL = {
  name: "add",
  description: "Add two numbers",
  parameters: {
    type: "object",
    properties: { a: { type: "number" }, b: { type: "number" } },
    required: ["a", "b"],
    additionalProperties: false
  }
} as const

/** Makes the model call the tool in this many steps, and then answer. */
export const countTo = (calls: number) => `count ${calls}`

/** The answer to `countTo`, from a model that was sent this many messages after the system prompt. */
export const counted = (calls: number, messages: number) => `Counted to ${calls} in ${messages} messages.`
