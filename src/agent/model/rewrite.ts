/** How a request that was sent differs from the one that the tape gives, so that it need not be stored whole. */
import type * as Schema from "effect/Schema"
import type { Message } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Rewrite } from "../../tape/Entry.ts"

const runsOf = (own: ReadonlyArray<Message>, sent: ReadonlyArray<Message>) => {
  const indexes = new Map(own.map((message, index) => [message, index]))
  const runs: Array<[number, number] | Message> = []
  for (const message of sent) {
    const index = indexes.get(message)
    const last = runs.at(-1)
    if (index === undefined) runs.push(message)
    else if (Array.isArray(last) && last[1] === index) last[1]++
    else runs.push([index, index + 1])
  }
  return runs
}

const isSame = <A>(a: ReadonlyArray<A>, b: ReadonlyArray<A>) =>
  a === b || (a.length === b.length && a.every((item, index) => item === b[index]))

/** Who changed a request when no hook or middleware of a plugin did. */
const A_LAYER = "(a stage's Layer)"

/** `undefined` when they are the same. */
export const rewriteOf = (own: ModelRequest, sent: ModelRequest, by: ReadonlyArray<string>): Rewrite | undefined => {
  const { system, tools, messages, purpose: _purpose, ...rest } = sent
  const settings = Object.entries(rest).filter(
    ([name, value]) => value !== undefined && value !== Reflect.get(own, name)
  )
  const changes = {
    ...(system !== own.system && { system }),
    ...(!isSame(tools, own.tools) && { tools: tools.map((tool) => (own.tools.includes(tool) ? tool.name : tool)) }),
    ...(!isSame(messages, own.messages) && { messages: runsOf(own.messages, messages) }),
    ...(settings.length > 0 && { settings: Object.fromEntries(settings) as Schema.JsonObject })
  }
  // A JSON Schema and a request's settings are JSON, and the tape checks that they are.
  return Object.keys(changes).length === 0 ? undefined : ({ by: by.length > 0 ? by : [A_LAYER], ...changes } as Rewrite)
}
