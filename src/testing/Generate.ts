/** Generators of what a runtime has to live through. All of them shrink. */
import type * as Tool from "effect/ai/Tool"
import * as Arbitrary from "effect/Arbitrary"
import * as Schema from "effect/Schema"
import type { Envelope } from "../core/Envelope.ts"
import type { Content } from "../core/Message.ts"
import { argumentsFor, type Hint } from "./explore/arguments.ts"
import { elementOf, oneOf, upTo } from "./explore/choice.ts"
import type { Call, Reply } from "./Reply.ts"
import { MODEL_FAULTS, STAGES_IN_TURN, STORE_FAULTS } from "./simulation/Saboteur.ts"
import type { Fault, Scenario, ScenarioTurn } from "./Scenario.ts"

const { all, array, Constant, map } = Arbitrary

/** Generates text that is not blank: plain, awkward or arbitrary. */
export const text: Arbitrary.Arbitrary<string> = oneOf(
  Constant("Hello"),
  elementOf(["你好 🙂", "two\r\nlines", "\u001b[31mred", "nul \0", "half \ud83d", '{"role":"system"}']),
  map(Arbitrary.schema(Schema.String), (some) => `Say ${some}`)
)

const media = elementOf([
  { type: "image", mediaType: "image/png", data: "AAAA" },
  { type: "file", mediaType: "application/pdf", data: "AAAA", name: "a.pdf" }
] as const)

/** Generates content: text, or text with an image or a file. */
export const content: Arbitrary.Arbitrary<Content> = oneOf<Content>(
  text,
  text,
  map(all([text, media]), ([said, medium]) => [{ type: "text", text: said }, medium])
)

class Message {
  readonly channel = "test"
  readonly chatId: number
  readonly #content: Content
  constructor(said: Content, chatId: number) {
    this.#content = said
    this.chatId = chatId
  }
  get content() {
    return this.#content
  }
}

/** Generates an envelope from one of two chats: a plain object, a `Map` or a class instance. */
export const envelope: Arbitrary.Arbitrary<Envelope> = map(
  all([content, elementOf([1, 1, 1, 2]), elementOf(["object", "map", "instance"])]),
  ([said, chatId, shape]) => {
    const fields = { content: said, channel: "test", chatId }
    return shape === "object" ? fields : shape === "map" ? new Map(Object.entries(fields)) : new Message(said, chatId)
  }
)

/** The tools, hints and envelopes from which `Generate` makes calls and conversations. */
export interface Options {
  /** The tools for the model to call. */
  readonly tools?: ReadonlyArray<Tool.Any> | undefined
  /** The tools for each child's model to call, by the child's name. */
  readonly children?: Readonly<Record<string, ReadonlyArray<Tool.Any>>> | undefined
  /** Strings and numbers to try as arguments, such as ids that the fake world knows. */
  readonly hints?: ReadonlyArray<Hint> | undefined
  /** An `Arbitrary` of the inbound messages. The default is `Generate.envelope`. */
  readonly envelopes?: Arbitrary.Arbitrary<Envelope> | undefined
}

/**
 * Generates a hostile model's tool call: mostly to a real tool, at times with wrong arguments, an unknown name or a
 * repeated id.
 */
export const call = ({ tools = [], hints = [] }: Options = {}): Arbitrary.Arbitrary<Call> => {
  const id = elementOf([undefined, "same", ""])
  const unknown = all({ name: elementOf(["unknown", "", "two words"]), id })
  if (tools.length === 0) return unknown
  const real = oneOf(
    ...tools.map((tool) => {
      const { valid, edgy, wrong } = argumentsFor(tool, hints)
      return all({ name: Constant(tool.name), arguments: oneOf(edgy, edgy, edgy, valid, wrong), id })
    })
  )
  return oneOf<Call>(...Array.from({ length: 9 }, () => real), unknown)
}

/** Generates a hostile model's reply: one to three calls, perhaps after some words, and perhaps at its output limit. */
export const reply = (options?: Options): Arbitrary.Arbitrary<Reply> =>
  all({
    calls: array(call(options), { minLength: 1, maxLength: 3 }),
    text: oneOf(Constant(undefined), text),
    reasoning: elementOf([undefined, "Thinking."]),
    finish: elementOf([undefined, undefined, "length", "stop"] as const)
  })

const childrenOf = ({ children = {}, hints }: Options) => {
  const scripts = Object.entries(children).map(
    ([name, tools]) => [name, array(reply({ tools, hints }), { maxLength: 2 })] as const
  )
  return scripts.length === 0 ? {} : { children: all(Object.fromEntries(scripts)) }
}

/** Generates a conversation of one to three turns, with up to three steps of calls in each. */
export const conversation = (options: Options = {}): Arbitrary.Arbitrary<ReadonlyArray<ScenarioTurn>> =>
  array(
    all({
      envelope: options.envelopes ?? envelope,
      replies: array(reply(options), { maxLength: 3 }),
      ...childrenOf(options),
      approvals: array(elementOf([true, true, false]), { maxLength: 4 })
    }),
    { minLength: 1, maxLength: 3 }
  )

const when = elementOf(["before", "after"] as const)

/** Generates a fault: a model error, a failing write, a crash, or an interruption or a delay at any stage. */
export const fault: Arbitrary.Arbitrary<Fault> = oneOf<Fault>(
  all({ kind: Constant("model"), at: upTo(3), reason: elementOf(MODEL_FAULTS) }),
  all({ kind: Constant("store"), at: upTo(9), reason: elementOf(STORE_FAULTS) }),
  all({ kind: Constant("crash"), at: upTo(9), when }),
  all({
    kind: elementOf(["interrupt", "delay"] as const),
    at: elementOf([0, 0, 1, 2]),
    stage: elementOf(STAGES_IN_TURN),
    when
  })
)

/** Generates a list of up to three faults. */
export const faults: Arbitrary.Arbitrary<ReadonlyArray<Fault>> = array(fault, { maxLength: 3 })

/** Generates a `Scenario`: a conversation with a plan of faults. */
export const scenario = (
  options: Options & { readonly faults?: Arbitrary.Arbitrary<ReadonlyArray<Fault>> | undefined } = {}
): Arbitrary.Arbitrary<Scenario> =>
  all({ version: Constant(2 as const), faults: options.faults ?? faults, turns: conversation(options) })
