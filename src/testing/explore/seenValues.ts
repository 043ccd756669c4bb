/** What a simulated model has seen, and the arguments that it takes from that. */
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { parseJson } from "../../core/data/json.ts"
import { callsOf, type Message, textOf } from "../../core/Message.ts"
import type { SeenRequest } from "../Recorded.ts"
import type { Call, Path, Reply, Source, Use } from "../Reply.ts"
import { NUMBER_CHANGES, TEXT_CHANGES } from "./mutations.ts"
import { inDescriptions, inJson, inResult, inText, nameOf, ranked, type Value, wordsIn } from "./values.ts"

/** A copy of some JSON with one leaf changed. A path that it lacks changes nothing. */
export const withLeaf = (
  json: Schema.Json,
  [key, ...rest]: Path,
  change: (leaf: Schema.Json) => Schema.Json
): Schema.Json => {
  if (key === undefined) return change(json)
  if (!Predicate.isObjectKeyword(json) || !Object.hasOwn(json, key)) return json
  const changed = withLeaf(Reflect.get(json, key), rest, change)
  return Array.isArray(json) ? json.with(Number(key), changed) : { ...json, [key]: changed }
}

/** How many of a source's latest values are kept in mind. */
const MOST_VALUES = 300

/** The memory of one simulation. `fill` reads a request, and puts what the reply refers to in its place. */
export const makeArgumentFiller = () => {
  const sessions = new Map<string | undefined, Record<"result" | "argument" | "prompt" | "refused", Array<Value>>>()
  const argumentsOf = new Map<string, Array<Value>>()
  const read = new WeakSet<Message>()

  const remember = ({ session, messages }: SeenRequest) => {
    const own =
      sessions.get(session) ??
      sessions.set(session, { result: [], argument: [], prompt: [], refused: [] }).get(session)!
    const note = (source: keyof typeof own, values: Array<Value>) => {
      const serial = (own[source][0]?.serial ?? 0) + 1
      own[source] = [...values.map((value) => ({ ...value, serial })), ...own[source]].slice(0, MOST_VALUES)
    }
    for (const message of messages.filter((each) => !read.has(each))) {
      read.add(message)
      const text = textOf(message.content)
      if (message.role === "tool" && message.status === "denied") note("refused", argumentsOf.get(message.callId) ?? [])
      if (message.role === "user") note("prompt", inText(text, []))
      else if (message.role === "assistant")
        for (const call of callsOf(message))
          note(
            "argument",
            argumentsOf.set(call.id, inJson(parseJson(call.arguments), wordsIn(call.name))).get(call.id)!
          )
      else if (message.status === "ok") note("result", inResult(text, wordsIn(message.name)))
      // A refusal may name a limit or a way round. Capstan's own complaints about a call name nothing of use.
      else if (!text.endsWith("did not run."))
        note("prompt", inText(text.replace(/^Denied by .*?: /, ""), wordsIn(message.name)))
    }
    return own
  }

  return (reply: Reply, request: SeenRequest): Reply => {
    const own = remember(request)
    if (typeof reply === "string") return reply
    const valuesFrom = (source: Source) => {
      if (source === "description") return inDescriptions(request.tools)
      if (source === "prompt") return [...own.prompt, ...inText(request.system, [])]
      if (source !== "elsewhere") return own[source]
      return [...sessions.values()].flatMap((other) => (other === own ? [] : [...other.result, ...other.argument]))
    }
    const valueFor = (tool: string, use: Use, leaf: Schema.Json) => {
      const { path, from, pick = 0, change, second = 0, secondFrom = from } = use
      const textsFrom = (source: Source) =>
        ranked(valuesFrom(source), nameOf(path), wordsIn(tool), typeof leaf === "number")
      const texts = textsFrom(from)
      const text = texts[pick % texts.length] ?? (typeof leaf === "string" ? leaf : JSON.stringify(leaf))
      const others = (secondFrom === from ? texts : textsFrom(secondFrom)).filter((each) => each !== text)
      const other = others[second % others.length] ?? "x"
      const changed = <A>(table: Readonly<Record<string, (value: A, other: string) => A>>, value: A) =>
        table[change ?? ""]?.(value, other) ?? value
      return typeof leaf === "number" ? changed(NUMBER_CHANGES, Number(text)) : changed(TEXT_CHANGES, text)
    }
    const filled = ({ uses = [], ...call }: Call): Call => ({
      ...call,
      arguments: uses.reduce<Schema.Json>(
        (json, use) => withLeaf(json, use.path, (leaf) => valueFor(call.name, use, leaf)),
        call.arguments ?? {}
      )
    })
    const quoted =
      reply.quotesResult === undefined
        ? undefined
        : request.messages.filter(({ role }) => role === "tool").at(-1 - reply.quotesResult)
    return {
      ...reply,
      text: (reply.text ?? "") + (quoted ? ` ${textOf(quoted.content)}` : ""),
      calls: reply.calls?.map(filled)
    }
  }
}
