/** What a fork's entries become on its parent's tape. */
import type * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { byIdentity } from "../../core/data/byIdentity.ts"
import type { Message } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Entry, EntryOf, Rewrite } from "../Entry.ts"
import { isLeaving, leftBefore } from "../context/oldAttachments.ts"
import { asRanges, isStep, Requests, rewritten } from "../context/requests.ts"

const textOf = byIdentity((message: Message) => JSON.stringify(message))

/** The sent messages as runs of the tape's own, which are equal to them and not the same objects. */
const runsOf = (own: ReadonlyArray<Message>, sent: ReadonlyArray<Message>) => {
  const texts = own.map(textOf)
  let next = 0
  return asRanges(sent, (message) => {
    const index = texts.indexOf(textOf(message), next)
    if (index === -1) return undefined
    next = index + 1
    return index
  })
}

/** The rewrite that gives what the fork sent, out of the request that the parent's tape gives. */
const rebased = (own: ModelRequest, sent: ModelRequest, rewrite: Rewrite | undefined): Rewrite => ({
  by: [...(rewrite?.by ?? []), "tape/merge"],
  system: sent.system === own.system ? undefined : sent.system,
  // The tools were read from a tape, so their parameters are JSON.
  tools: isDeepStrictEqual(sent.tools, own.tools) ? undefined : (sent.tools as Rewrite["tools"]),
  messages: runsOf(own.messages, sent.messages),
  settings: rewrite?.settings
})

const changesContext = ({ kind }: Entry) => kind === "message" || kind === "anchor" || kind === "hidden"

/** The state keys that these entries of a tape changed. */
const changedKeys = (tape: ReadonlyArray<Entry>, isCounted: (entry: Entry) => boolean) => {
  const keys = new Set<string>()
  let before: Schema.JsonObject = {}
  for (const entry of tape) {
    if (entry.kind !== "state") continue
    for (const key of isCounted(entry) ? Object.keys({ ...before, ...entry.values }) : []) {
      if (!isDeepStrictEqual(before[key], entry.values[key])) keys.add(key)
    }
    before = entry.values
  }
  return keys
}

/** The two sides of a merge. */
export interface Sides {
  readonly parent: ReadonlyArray<Entry>
  /** Whether an entry of the parent is neither shared with the fork nor merged from it. */
  readonly isParentsOwn: (entry: Entry) => boolean
  /** The fork's entries that are shared or merged already. */
  readonly earlier: ReadonlyArray<Entry>
  /** Where an entry of the fork is on the parent's tape. */
  readonly place: (position: number) => number
}

/** Makes the function that turns each further entry of the fork, in order, into the parent's. */
export const transplanter = ({ parent, isParentsOwn, earlier, place }: Sides) => {
  const hasMovedOn = parent.some((entry) => changesContext(entry) && isParentsOwn(entry))
  const kept = changedKeys(parent, isParentsOwn)
  const state = Object.entries(parent.findLast((entry) => entry.kind === "state")?.values ?? {})
  const keys = new Set(parent.flatMap((entry) => (entry.kind === "turn_started" ? [entry.key] : [])))
  const [here, there] = [new Requests(), new Requests()]
  for (const entry of parent) here.add(entry)
  for (const entry of earlier) there.add(entry)

  const anchor = ({ keepFrom, turnFrom, request, ...entry }: EntryOf<"anchor">): Entry => {
    const { position, at, kind: _kind, ...data } = entry
    // Its summary knows nothing of the parent's own turns, and would take them out of context.
    if (hasMovedOn) return { position, at, kind: "event", name: "tape.merged_anchor", data: data as Schema.JsonObject }
    return {
      ...entry,
      keepFrom: keepFrom && place(keepFrom),
      turnFrom: turnFrom && place(turnFrom),
      request: request && { ...request, position: place(request.position) }
    }
  }

  const step = (entry: EntryOf<"model_call">): Entry => {
    const [own, sent] = [here.own, rewritten(there.own, entry.rewrite)]
    if (sent === undefined || isDeepStrictEqual(rewritten(own, entry.rewrite), sent)) return entry
    return { ...entry, rewrite: rebased(own, sent, entry.rewrite) }
  }

  /** Made of the parent's conversation, its request would be one that was never sent. */
  const summary = (entry: EntryOf<"model_call">): Entry =>
    isDeepStrictEqual(here.ownOf(entry), there.ownOf(entry)) ? entry : { ...entry, transcript: undefined }

  const anchors = new Set(parent.flatMap(({ kind, position }) => (kind === "anchor" ? [position] : [])))
  const forksAnchors = new Set(earlier.flatMap(({ kind, position }) => (kind === "anchor" ? [position] : [])))

  const convert = (entry: Entry): Entry => {
    switch (entry.kind) {
      case "anchor":
        return anchor(entry)
      case "model_call":
        return isStep(entry) ? step(entry) : summary(entry)
      case "turn_started":
        return keys.has(entry.key) ? { ...entry, key: undefined, digest: undefined } : entry
      case "state": {
        const forks = Object.entries(entry.values).filter(([key]) => !kept.has(key))
        return { ...entry, values: Object.fromEntries([...forks, ...state.filter(([key]) => kept.has(key))]) }
      }
      case "hidden": {
        const target = place(entry.target)
        if (!forksAnchors.has(entry.target) || anchors.has(target)) return { ...entry, target }
        return { position: entry.position, at: entry.at, kind: "event", name: "tape.merged_hidden", data: { target } }
      }
      case "event":
        return isLeaving(entry) ? { ...entry, data: { before: place(leftBefore(entry)) } } : entry
      default:
        return entry
    }
  }

  return (entry: Entry): Entry => {
    const converted = convert({ ...entry, position: place(entry.position) })
    if (entry.kind === "anchor") forksAnchors.add(entry.position)
    if (converted.kind === "anchor") anchors.add(converted.position)
    there.add(entry)
    here.add(converted)
    return converted
  }
}
