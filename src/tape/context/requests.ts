/** Rebuilds what was sent to a model, from the tape alone. */
import { byIdentity } from "../../core/data/byIdentity.ts"
import type { Message } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Entry, EntryOf, Rewrite } from "../Entry.ts"
import { CUT_OFF, INTERRUPTED } from "../turns.ts"
import { heldFrom, sinceAnchor } from "./anchors.ts"
import { conversation, type Gathering, messagesOf } from "./conversation.ts"
import { movesAttachments } from "./oldAttachments.ts"
import { summaryRequest } from "./transcript.ts"

export const isStep = (entry: Entry): entry is EntryOf<"model_call"> =>
  entry.kind === "model_call" && entry.purpose === undefined

const isContextMessage = (entry: Entry): entry is EntryOf<"message"> =>
  entry.kind === "message" && entry.source !== INTERRUPTED

/** A reply that goes on from one that was cut off is not a whole JSON value, so it is held to no schema. */
export const formatFor = (entries: ReadonlyArray<Entry>, output: ModelRequest["output"]) =>
  output === undefined || entries.findLast(isContextMessage)?.source === CUT_OFF ? {} : { output }

const residentsOf = byIdentity(({ contents }: EntryOf<"residents">) =>
  contents.map(({ content }): Message => ({ role: "user", content }))
)

const isRunOf = ([start, end]: readonly [number, number], size: number) => start < end && end <= size

/** The kinds of entry that decide what is in context. */
const SHAPING = new Set<Entry["kind"]>(["message", "hidden", "anchor", "turn_started"])

/** Takes a tape's entries in order, and knows at each point the request that they give. */
export class Requests {
  readonly #all: Array<Entry> = []
  #context: Array<Entry> = []
  #setup: EntryOf<"setup"> | undefined
  #residents: EntryOf<"residents"> | undefined
  #heldFrom = 0
  /** The fold of `#context`, from when `#size` is first asked for. */
  #gathered: Gathering | undefined

  add(entry: Entry) {
    // Resident content counts only if the attempt's writer held it: one that did not has recorded it again.
    if (entry.kind === "turn_started" || entry.kind === "turn_resumed") this.#heldFrom = heldFrom(this.#context)
    if (entry.kind === "setup") this.#setup = entry
    if (entry.kind === "residents") this.#residents = entry
    if (!SHAPING.has(entry.kind) && !movesAttachments(entry)) return
    if (conversation.undoes(entry)) this.#gathered = undefined
    if (this.#gathered) conversation.add(this.#gathered, entry)
    this.#all.push(entry)
    if (entry.kind === "anchor") this.#context = sinceAnchor(this.#all)
    else this.#context.push(entry)
  }

  /** The next step's request, before any rewrite. */
  get own(): ModelRequest {
    return this.later()()
  }

  /** `own` as it is now, built only if the function is called. */
  later(): () => ModelRequest {
    const [context, { length }, residents] = [this.#context, this.#context, this.residents]
    const { system = "", tools = [], output } = this.#setup ?? {}
    return () => {
      const entries = context.length === length ? context : context.slice(0, length)
      const messages = [...residents, ...messagesOf(entries)]
      return { purpose: "step", system, tools, messages, ...formatFor(entries, output) }
    }
  }

  /** The messages of `own` that stand before the conversation. */
  get residents(): ReadonlyArray<Message> {
    return this.#residents && this.#residents.position >= this.#heldFrom ? residentsOf(this.#residents) : []
  }

  /** Whether `rewritten` can apply this to `own`, which is not built to find out. */
  fits({ messages = [], tools = [] }: Rewrite): boolean {
    const hasTool = (name: string) => this.#setup?.tools.some((tool) => tool.name === name)
    return (
      tools.every((tool) => typeof tool !== "string" || hasTool(tool)) &&
      messages.every((run) => "role" in run || isRunOf(run, this.#size))
    )
  }

  get #size() {
    if (this.#gathered === undefined) {
      this.#gathered = conversation.start(this.#context)
      for (const entry of this.#context) conversation.add(this.#gathered, entry)
    }
    return this.residents.length + this.#gathered.messages.length
  }

  get model() {
    return this.#setup?.model
  }

  /** The request of the call that comes next, before any rewrite. A summary's may not have been recorded. */
  ownOf({ purpose, transcript }: EntryOf<"model_call">): ModelRequest | undefined {
    if (purpose === undefined) return this.own
    if (transcript === undefined) return undefined
    return summaryRequest(messagesOf(this.#context).slice(0, transcript.messages), transcript.tokens, transcript.words)
  }
}

/** The request that was sent, or `undefined` if the rewrite refers to what `own` does not have. */
export const rewritten = (own: ModelRequest, rewrite: Rewrite | undefined): ModelRequest | undefined => {
  if (rewrite === undefined) return own
  const tools = rewrite.tools?.map((tool) =>
    typeof tool === "string" ? own.tools.find(({ name }) => name === tool) : tool
  )
  const messages = rewrite.messages?.flatMap((run) => {
    if ("role" in run) return run
    return isRunOf(run, own.messages.length) ? own.messages.slice(...run) : undefined
  })
  if (tools && !tools.every((tool) => tool !== undefined)) return undefined
  if (messages && !messages.every((message) => message !== undefined)) return undefined
  const system = rewrite.system ?? own.system
  return { ...own, ...rewrite.settings, system, tools: tools ?? own.tools, messages: messages ?? own.messages }
}

/** Rebuilds the exact request of the `model_call` entry at a position, given a tape's entries from its start. */
export const requestAt = (entries: ReadonlyArray<Entry>, position: number): ModelRequest | undefined => {
  const requests = new Requests()
  for (const entry of entries) {
    if (entry.position === position && entry.kind === "model_call") {
      const own = requests.ownOf(entry)
      return own && rewritten(own, entry.rewrite)
    }
    requests.add(entry)
  }
  return undefined
}

/**
 * Writes the messages that were sent as a `Rewrite` records them: ranges of the tape's own messages, and between the
 * ranges any message for which `indexOf` finds no place.
 */
export const asRanges = (sent: ReadonlyArray<Message>, indexOf: (message: Message) => number | undefined) => {
  const runs: Array<[number, number] | Message> = []
  for (const message of sent) {
    const index = indexOf(message)
    const last = runs.at(-1)
    if (index === undefined) runs.push(message)
    else if (Array.isArray(last) && last[1] === index) last[1]++
    else runs.push([index, index + 1])
  }
  return runs
}
