/** What a simulated model has seen, and the arguments that it takes from that. */
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { byIdentity } from "../core/byIdentity.ts"
import { callsOf, type Message, textOf } from "../core/Message.ts"
import type { ModelRequest } from "../core/ModelRequest.ts"
import { NUMBER_CHANGES, TEXT_CHANGES } from "./changes.ts"
import type { SeenRequest } from "./Recorded.ts"
import type { Call, Path, Reply, Source, Use } from "./Reply.ts"

/** Each string, number, boolean and null in some JSON, with its path. */
export const leavesOf = (json: unknown, path: Path = []): Array<readonly [Path, unknown]> =>
  Predicate.isObjectKeyword(json)
    ? Object.entries(json).flatMap(([key, item]) => leavesOf(item, [...path, Array.isArray(json) ? Number(key) : key]))
    : [[path, json]]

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

interface Value {
  readonly text: string
  /** The words that say what it is: its key in JSON, or the word before it in a sentence. */
  readonly names: ReadonlyArray<string>
  /** The words of the tool that it has to do with. */
  readonly topic: ReadonlyArray<string>
  /** 2 for what looks like an id, a path or a quotation, 1 for a bare number, and 0 for an ordinary word. */
  readonly rank: number
}

const wordsIn = (name: string) =>
  (name.match(/[A-Z]?[a-z]+|[A-Z]+/g) ?? []).map((word) => word.toLowerCase().replace(/s$/, ""))

const nameOf = (path: Path) => wordsIn(path.filter(Predicate.isString).slice(-2).join(" "))

const isNumeric = (text: string) => /^-?\d+(\.\d+)?$/.test(text)

const TOKEN = /"([^"\n]{1,80})"|`([^`\n]{1,80})`|(?<!\w)'([^'\n]{1,80})'|[^\s"'`,;()[\]{}<>=]+/g

/** Only the start of a long text is looked at. */
const LONGEST = 1_000

const inText = (text: string, topic: Value["topic"], names: Value["names"] = []): Array<Value> => {
  let before = ""
  return [...text.slice(0, LONGEST).matchAll(TOKEN)].flatMap(([token, ...quoted]) => {
    const quotation = quoted.find(Predicate.isNotUndefined)
    const word = quotation ?? token.replace(/^[$€£#](?=\d)|(?<=[^.])[.:!?%]+$/g, "")
    const rank = isNumeric(word) ? 1 : quotation !== undefined || /[\d/_@.:-]|[A-Z]{2}/.test(word) ? 2 : 0
    const value = { text: word, names: [...names, ...wordsIn(before)], topic, rank }
    before = word
    return rank > 0 || word.length > 2 ? [value] : []
  })
}

const inJson = (json: unknown, topic: Value["topic"]) =>
  leavesOf(json).flatMap(([path, leaf]): Array<Value> => {
    if (!Predicate.isString(leaf) && !Predicate.isNumber(leaf)) return []
    const [text, names] = [String(leaf), nameOf(path)]
    const whole = { text, names, topic, rank: isNumeric(text) ? 1 : 2 }
    return /\s/.test(text) ? [...(text.length <= 80 ? [{ ...whole, rank: 0 }] : []), ...inText(text, topic)] : [whole]
  })

const parse = Option.liftThrowable((text: string): unknown => JSON.parse(text))

const inResult = (text: string, topic: Value["topic"]) =>
  Option.match(parse(text), { onSome: (json) => inJson(json, topic), onNone: () => inText(text, topic) })

const inDescriptions = byIdentity((tools: ModelRequest["tools"]) =>
  tools.flatMap(({ name, description = "", parameters }) => {
    const topic = wordsIn(name)
    const inParameters = leavesOf(parameters).flatMap(([path, leaf]) => {
      const names = wordsIn(String(path[path.lastIndexOf("properties") + 1]))
      if (path.at(-1) === "description") return inText(String(leaf), topic, names)
      const isExample = path.some((key) => /^(examples|default|maximum|minimum)$/.test(String(key)))
      return isExample ? inJson(leaf, topic).map((value) => ({ ...value, names })) : []
    })
    return [...inParameters, ...inText(description, topic)]
  })
)

const shared = (a: ReadonlyArray<string>, b: ReadonlyArray<string>) => a.filter((word) => b.includes(word)).length

/** How many of a source's latest values are kept in mind. */
const MOST_VALUES = 300

/** The texts that could stand at a parameter, the likeliest first, and of those the first given. */
const ranked = (values: ReadonlyArray<Value>, names: Value["names"], topic: Value["topic"], isNumber: boolean) => {
  const fit = (value: Value) =>
    (isNumber ? 0 : 3 * value.rank) +
    4 * shared(names, value.names) +
    2 * shared(names, value.topic) +
    Math.min(1, shared(topic, value.topic))
  const scored = values
    .filter(({ text }) => !isNumber || isNumeric(text))
    .map((value) => [fit(value), value.text] as const)
  return [...new Set(scored.sort(([a], [b]) => b - a).map(([, text]) => text))]
}

/** The memory of one simulation. `fill` reads a request, and puts what the reply refers to in its place. */
export const makeMemory = () => {
  const sessions = new Map<string | undefined, Record<"result" | "argument" | "prompt" | "refused", Array<Value>>>()
  const argumentsOf = new Map<string, Array<Value>>()
  const read = new WeakSet<Message>()

  const remember = ({ session, messages }: SeenRequest) => {
    const own =
      sessions.get(session) ??
      sessions.set(session, { result: [], argument: [], prompt: [], refused: [] }).get(session)!
    const note = (source: keyof typeof own, values: Array<Value>) =>
      (own[source] = [...values, ...own[source]].slice(0, MOST_VALUES))
    for (const message of messages.filter((each) => !read.has(each))) {
      read.add(message)
      const text = textOf(message.content)
      if (message.role === "tool" && message.status === "denied") note("refused", argumentsOf.get(message.callId) ?? [])
      if (message.role === "user") note("prompt", inText(text, []))
      else if (message.role === "assistant")
        for (const call of callsOf(message))
          note(
            "argument",
            argumentsOf
              .set(call.id, inJson(Option.getOrUndefined(parse(call.arguments)), wordsIn(call.name)))
              .get(call.id)!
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
    const valueFor = (tool: string, { path, from, pick = 0, change, second = 0 }: Use, leaf: Schema.Json) => {
      const texts = ranked(valuesFrom(from), nameOf(path), wordsIn(tool), typeof leaf === "number")
      const [text = String(leaf), other = "x"] = [texts[pick % texts.length], texts[second % texts.length]]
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
      reply.quotes === undefined
        ? undefined
        : request.messages.filter(({ role }) => role === "tool").at(-1 - reply.quotes)
    return {
      ...reply,
      text: (reply.text ?? "") + (quoted ? ` ${textOf(quoted.content)}` : ""),
      calls: reply.calls?.map(filled)
    }
  }
}
