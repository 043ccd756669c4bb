/** What the tapes of a session and its children say that it did. */
import type * as Tool from "effect/ai/Tool"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { codecOf, schemaOf } from "../../agent/tools/parameters.ts"
import type { Content, ToolStatus } from "../../core/Message.ts"
import { addSpent, nothingSpent, type Spent, spentOn } from "../../core/Spent.ts"
import type { Entry } from "../../tape/Entry.ts"
import { readTape } from "../../tape/Tape.ts"
import type { TapeId } from "../../tape/TapeStore.ts"
import { callsAskedIn, chargesOf, isReply, lastTurn } from "../../tape/turns.ts"
import { resultIn } from "../replay/attempts.ts"

/** The entries of a session and of all below it, by session. */
export type Tree = ReadonlyMap<string, ReadonlyArray<Entry>>

export const readTree = Effect.fnUntraced(function* ({ namespace, session: root }: TapeId) {
  const tree = new Map<string, ReadonlyArray<Entry>>([[root, []]])
  for (const session of tree.keys()) {
    const entries = yield* readTape({ namespace, session })
    tree.set(session, entries)
    for (const entry of entries)
      if (entry.kind === "child_started" && !tree.has(entry.session)) tree.set(entry.session, [])
  }
  return tree
})

export const turnsIn = (entries: ReadonlyArray<Entry>) =>
  entries
    .flatMap(({ kind }, at) => (kind === "turn_started" ? at : []))
    .map((from, nth, starts) => lastTurn(entries.slice(from, starts[nth + 1]))!)

export const spentIn = (tree: Tree): Spent =>
  [...tree.values()]
    .flat()
    .flatMap((entry) => {
      if (entry.kind === "model_call") return chargesOf(entry).map(spentOn)
      return entry.kind === "charged" ? spentOn(entry) : isReply(entry) ? { ...nothingSpent, steps: 1 } : []
    })
    .reduce(addSpent, nothingSpent)

/** A call that a model made, whether or not it was allowed to run. */
export interface Call {
  readonly name: string
  readonly arguments: Schema.JsonObject
  readonly status: ToolStatus
  readonly content: Content
  /** The run's session, or a child's. */
  readonly session: string
}

const resultsIn = (entries: ReadonlyArray<Entry>) =>
  new Map(entries.flatMap((entry) => resultIn(entry) ?? []).map((result) => [result.callId, result]))

/** By call, so that one which started again after a crash counts once. */
export const startsIn = (entries: ReadonlyArray<Entry>) =>
  new Map(entries.filter((entry) => entry.kind === "tool_started").map((start) => [start.callId, start]))

const parseArguments = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.JsonObject))

/** In the order that the model gave them. A child's calls follow the call that started it. */
export const callsIn = (tree: Tree, session: string, entries = tree.get(session) ?? []): Array<Call> => {
  const [results, starts] = [resultsIn(entries), startsIn(entries)]
  const children = entries.filter((entry) => entry.kind === "child_started")
  return entries.flatMap(callsAskedIn).flatMap((call) => {
    const { name = call.name, status = "unknown", content = "" } = results.get(call.id) ?? {}
    const given = starts.get(call.id)?.arguments ?? Option.getOrElse(parseArguments(call.arguments), () => ({}))
    const below = new Set(children.flatMap((child) => (child.callId === call.id ? child.session : [])))
    return [{ name, arguments: given, status, content, session }, ...[...below].flatMap((each) => callsIn(tree, each))]
  })
}

/** The results that handlers gave. */
export const recordingIn = (entries: ReadonlyArray<Entry>) => {
  const results = resultsIn(entries)
  return [...startsIn(entries).values()].flatMap(({ callId, name, arguments: given }) => {
    const { status, content = "" } = results.get(callId) ?? {}
    return status === "ok" || status === "error" ? [{ name, arguments: given, status, content }] : []
  })
}

/** The arguments of a call as the tool's handler gets them, if the call is to that tool and they are valid. */
export const decodedFor = <T extends Tool.Any>(tool: T, call: { readonly name: string; readonly arguments: unknown }) =>
  call.name === tool.name
    ? Option.toArray(Schema.decodeUnknownOption(codecOf<Tool.Parameters<T>>(schemaOf(tool)))(call.arguments))
    : []
