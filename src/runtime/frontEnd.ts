/** What a front end lends to one turn, in its envelope's `frontEnd`: tools that it runs itself, and context. */
import * as Tool from "effect/ai/Tool"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { MountedAgent } from "../agent/MountedAgent.ts"
import { mountTool } from "../agent/tools/MountedTool.ts"
import * as Wait from "../agent/waiting/Wait.ts"
import * as Envelope from "../core/Envelope.ts"
import { describe, InvalidInput } from "../core/Errors.ts"
import { wireName } from "../core/text/wireName.ts"
import type { Owner } from "../stage/Owner.ts"

const { String: Text } = Schema

const FrontEnd = Schema.Struct({
  tools: Schema.Array(
    Schema.Struct({ name: Schema.NonEmptyString, description: Text, parameters: Schema.optional(Schema.JsonObject) })
  ),
  context: Schema.Array(Schema.Struct({ description: Text, value: Text }))
})

const Output = Schema.Struct({ content: Text, isError: Schema.Boolean })

const owner: Owner = { plugin: "front-end", name: "lent", enter: (same) => same }

const mount = ({ description, name, parameters = {} }: (typeof FrontEnd.Type)["tools"][number]) =>
  mountTool(Tool.dynamic(name, { description, parameters }).annotate(Tool.Idempotent, true), (_, { toolCallId = "" }) =>
    Effect.flatMap(
      Wait.forEvent(`capstan.front-end:${toolCallId}`, Output, { timeout: "1 day" }),
      ({ content, isError }) => (isError ? Effect.fail(content) : Effect.succeed(content))
    )
  )

const unusable = (error: unknown) =>
  new InvalidInput({ message: `The front end's tools or context cannot be used: ${describe(error)}` })

const extend = Effect.fnUntraced(function* (agent: MountedAgent, given: unknown) {
  const { context, tools: lent } = yield* Effect.mapError(Schema.decodeUnknownEffect(FrontEnd)(given), unusable)
  const tools = new Map(agent.tools)
  const taken = new Set([...tools.keys()].map(wireName))
  const specs = [...agent.specs]
  for (const each of lent) {
    if (taken.has(wireName(each.name))) {
      yield* Effect.logWarning(`The front end's tool ${JSON.stringify(each.name)} is left out: that name is taken.`)
      continue
    }
    const value = yield* Effect.try({ try: () => mount(each), catch: unusable })
    taken.add(wireName(each.name))
    tools.set(each.name, { owner, value })
    specs.push(value.spec)
  }
  const lines = context.map(({ description, value }) => `${description}: ${value}`)
  const reminder = { owner, value: () => ["The user's application gives this context.", ...lines].join("\n") }
  const reminders = lines.length === 0 ? agent.reminders : [...agent.reminders, reminder]
  return { ...agent, tools, specs: Object.freeze(specs), reminders }
})

/** The agent with what this envelope lends it. Rights and guards hold for these tools as for any. */
export const withFrontEnd = (
  agent: MountedAgent,
  envelope: Envelope.Envelope
): Effect.Effect<MountedAgent, InvalidInput> => {
  const given = Envelope.field(envelope, "frontEnd")
  return given === undefined ? Effect.succeed(agent) : extend(agent, given)
}
