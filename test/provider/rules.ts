/** What today's hosted models refuse in a request, in each of the three protocols. It needs no state. */
import { hash } from "node:crypto"

const withoutCacheMarks = (value) => JSON.stringify(value, (key, each) => (key === "cache_control" ? undefined : each))

/** A request as a prompt cache sees it: a flat list, in which the start of each request repeats the one before. */
export const prefixOf = ({ tools, system, instructions, messages, input }) =>
  [
    [tools, system ?? instructions],
    ...(input ??
      messages.flatMap(({ content, ...rest }) =>
        Array.isArray(content) ? content.map((block) => [rest, block]) : [[rest, content]]
      ))
  ].map(withoutCacheMarks)

/** Current Claude models bind a thinking block to everything before it. */
export const signatureAfter = (body) => hash("sha256", prefixOf(body).join())

const isOpen = (schema) =>
  schema instanceof Object &&
  ((schema.type === "object" &&
    (schema.additionalProperties !== false ||
      Object.keys(schema.properties ?? {}).some((name) => !schema.required?.includes(name)))) ||
    Object.values(schema).some(isOpen))

const OPEN = "Invalid schema: with strict, 'additionalProperties' must be false and every property must be required."

const unanswered = (calls, results) =>
  calls.find((id) => !results.includes(id)) ?? results.find((id) => !calls.includes(id))

function* chatRules({ model, messages, tools = [], reasoning_effort: effort, response_format: format }) {
  if (/^gpt-(5\.[6-9]|[6-9])/.test(model) && tools.length > 0 && effort !== "none") {
    yield `Function tools with reasoning_effort are not supported for ${model} in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.`
  }
  if (tools.some((tool) => tool.function.strict && isOpen(tool.function.parameters))) yield OPEN
  if (format?.json_schema?.strict && isOpen(format.json_schema.schema)) yield OPEN
  const calls = messages.flatMap((message) => message.tool_calls ?? []).map(({ id }) => id)
  const id = unanswered(
    calls,
    messages.flatMap((message) => message.tool_call_id ?? [])
  )
  if (id) yield `Each tool call must have a tool message: ${id}`
}

function* responsesRules({ input, store, tools = [], text }) {
  if (store !== false) yield "This organization keeps no data, so store must be false."
  // Unlike those of Chat Completions, tools here are strict unless they say otherwise.
  if (tools.some((tool) => tool.strict !== false && isOpen(tool.parameters))) yield OPEN
  if (text?.format?.strict && isOpen(text.format.schema)) yield OPEN
  const idsOf = (type) => input.filter((item) => item.type === type).map((item) => item.call_id)
  const id = unanswered(idsOf("function_call"), idsOf("function_call_output"))
  if (id) yield `No tool output found for function call ${id}.`
  for (const [at, item] of input.entries()) {
    if (item.id) yield `Item with id '${item.id}' not found. Items are not persisted when store is false.`
    if (item.type !== "reasoning") continue
    if (!item.encrypted_content?.startsWith("sealed")) yield "The encrypted content could not be verified."
    if (!["message", "function_call"].includes(input[at + 1]?.type)) {
      yield "An item of type 'reasoning' was provided without its required following item."
    }
  }
}

function* messagesRules(body) {
  const { max_tokens, messages, model, output_config } = body
  if (max_tokens === undefined) yield "max_tokens: Field required"
  if (JSON.stringify(body).split('"cache_control"').length > 5) yield "At most 4 blocks may have cache_control."
  if (output_config?.format && /"(minimum|maxLength)"/.test(JSON.stringify(output_config.format))) {
    yield "output_config.format.schema: numeric and string constraints are not supported"
  }
  const blocks = messages.flatMap(({ content }) => content)
  const id = unanswered(
    blocks.flatMap((block) => (block.type === "tool_use" ? block.id : [])),
    blocks.flatMap((block) => block.tool_use_id ?? [])
  )
  if (id) yield `tool_use ids were found without tool_result blocks: ${id}`
  for (const [at, { role, content }] of messages.entries()) {
    if (role !== (at % 2 ? "assistant" : "user")) yield "messages: roles must alternate"
    if (content[0].type !== "thinking" || !/^claude-\w+-[5-9]/.test(model)) continue
    if (content[0].signature !== signatureAfter({ ...body, messages: messages.slice(0, at) })) {
      yield `messages.${at}.content.0: Invalid \`signature\` in \`thinking\` block`
    }
  }
}

const rules = { completions: chatRules, responses: responsesRules, messages: messagesRules }

export const protocolOf = ({ url }) => url.split("?")[0].split("/").at(-1)

/** The first rule that a request breaks, in the vendor's words, if it breaks one. */
export const ruleBrokenBy = (request) => rules[protocolOf(request)]?.(request.body).next().value
