/** A front end sends its own list of messages each time. This finds what is new in it: a message, an edit or an answer. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { hash } from "node:crypto"
import type { Approval } from "../../../agent/index.ts"
import { listWaiting, Router } from "../../../channel/index.ts"
import { type Content, InvalidInput, textOf } from "../../../core/index.ts"
import { Entry, type EntryOf, type TapeId, Tapes, TapeStore } from "../../../tape/index.ts"
import { Visitor } from "../authentication.ts"
import { isSameCaller } from "../authorization.ts"
import { answer, followAnswers, followMessage, followWork, submit } from "../exchange.ts"
import { rewoundFrom } from "../Narrator.ts"

export const refuse = (message: string) => Effect.fail(new InvalidInput({ message }))

/** A user's message, under the id that the front end gave it. */
export interface Said {
  readonly id: string
  readonly content: Content
}

/** A message that the session has taken. */
interface Taken {
  readonly key: string
  readonly position: number
  /** A steer, or a message that joined another, has no turn of its own. */
  readonly start: EntryOf<"turn_started"> | undefined
  /** It was dropped or rewound. */
  isGone: boolean
  readonly isHandled: boolean
}

/** Unlike `readTape`, this leaves the data of attachments in the store. */
const entriesOf = (id: TapeId) =>
  TapeStore.use((store) => Effect.map(store.read(id), (stored) => stored.filter(Schema.is(Entry))))

const takenIn = (entries: ReadonlyArray<Entry>) => {
  const taken = new Map<string, Taken>()
  for (const entry of entries) {
    const { kind, position } = entry
    const from = rewoundFrom(entry)
    if (from !== undefined) for (const each of taken.values()) each.isGone ||= each.position >= from
    const start = entry.kind === "turn_started" ? entry : undefined
    const key = start ? start.key : /^message:(.*)$/s.exec(("key" in entry && entry.key) || "")?.[1]
    if (key === undefined) continue
    const known = taken.get(key) ?? { key, position, start, isGone: false, isHandled: false }
    taken.set(key, {
      ...known,
      isHandled: kind === "handled" || kind === "dropped",
      isGone: known.isGone || (kind === "dropped" && !known.start)
    })
  }
  return [...taken.values()]
}

const isBlank = (content: Content) =>
  textOf(content).trim() === "" && (typeof content === "string" || content.every(({ type }) => type === "text"))

const digest = (value: unknown) => hash("sha256", JSON.stringify(value), "base64url")

/** A key is `ID.CONTENT.N`: two digests, and how many times this version has been taken back. */
const idPart = (id: string) => `${digest(id).slice(0, 20)}.`
const versionPart = ({ content, id }: Said) => `${idPart(id)}${digest(content).slice(0, 20)}.`

/** A timer's turn, a report's and a late result's have other keys, and are in no page's list. */
const isFromPage = ({ key, start }: Taken) => start !== undefined && /^[\w-]{20}\.[\w-]{20}\.\d+$/.test(key)

/** An older tape has one digest of both for a key. */
const isOf = ({ content, id }: Said) => {
  const [prefix, older] = [idPart(id), digest([id, content])]
  return ({ key }: Taken) => key.startsWith(prefix) || key === older
}

/** Stops the session's work, and takes back a message's turn and all after it. */
const takeBack = Effect.fnUntraced(function* (id: TapeId, { start }: Taken) {
  if (start === undefined) return yield* refuse("That message shared another's turn. Edit or regenerate that one.")
  const [{ checking, doing }, router] = [yield* Visitor, yield* Router]
  for (const kind of ["rewind", "send"] as const) yield* checking(id.session, { kind })
  if ((yield* router.snapshot(id)).isRunning)
    yield* doing(id.session, { kind: "cancel" }, () => Effect.andThen(router.quit(id), router.idle(id)))
  return yield* Tapes.rewind(id, { before: start.turn })
})

interface Saying {
  /** The user's messages that no reply follows. */
  readonly messages: Arr.NonEmptyReadonlyArray<Said>
  /** The id of the message before those. The caller's later messages that the list leaves out are taken back. */
  readonly previous: string | undefined
  /** The page has sent all that it has, so with no `previous`, these messages take the place of the first. */
  readonly wholeHistory: boolean
  /** Whether the last message is to get a new answer, if it has had a turn. */
  readonly wantsAnother: (earlier: Taken) => boolean
  /** Fields for each message's envelope. */
  readonly fields: Schema.JsonObject
}

/** Sends each message once, after a rewind if one is edited or is to be answered again, and follows the last. */
export const say = Effect.fnUntraced(function* (session: string, saying: Saying) {
  const { fields, messages, previous, wantsAnother, wholeHistory } = saying
  if (messages.some(({ content }) => isBlank(content))) return yield* refuse("The message is empty.")
  const { caller, reading } = yield* Visitor
  const id = yield* reading(session)
  const taken = takenIn(yield* entriesOf(id))
  const standing = taken.filter(({ isGone }) => !isGone)

  const isReplaced = (message: Said, earlier: Taken) =>
    (earlier.key.startsWith(idPart(message.id)) && !earlier.key.startsWith(versionPart(message))) ||
    (message === messages.at(-1) && wantsAnother(earlier))
  const replaced = messages.flatMap((message) =>
    standing.filter(isOf(message)).filter((earlier) => isReplaced(message, earlier))
  )
  const before = standing.findLast(({ key }) => previous && key.startsWith(idPart(previous)))
  const since = wholeHistory && previous === undefined ? -1 : (before?.position ?? Infinity)
  const leftOut = standing.filter(
    (each) =>
      each.position > since &&
      isFromPage(each) &&
      isSameCaller(caller, each.start?.caller) &&
      !messages.some((message) => isOf(message)(each))
  )
  // Where a message is sent again, what came after it is not left out by choice.
  const isNew = !messages.some((message) => standing.some(isOf(message)))
  const [first] = isNew ? leftOut : replaced

  let rewound: Tapes.Rewound | undefined
  const sending = Effect.gen(function* () {
    rewound = first && (yield* takeBack(id, first))
    const stands = ({ isGone, position }: Taken) => !isGone && position < (rewound?.from ?? Infinity)
    const keyOf = (message: Said) =>
      taken.filter(stands).find(isOf(message))?.key ??
      versionPart(message) + taken.filter(({ key }) => key.startsWith(versionPart(message))).length
    return Arr.lastNonEmpty(
      yield* Effect.forEach(messages, (each) => submit(session, each.content, { key: keyOf(each) }, fields))
    )
  })
  const { steps } = yield* followMessage(session, sending)
  return { steps, rewound }
})

/** What a front end's own tool gave. */
export interface ToolOutput {
  readonly callId: string
  readonly content: string
  readonly isError: boolean
}

/** The event that a call of a front end's tool waits for. No other tool's has such a name, so to give it is only to `send`. */
const eventFor = ({ callId }: ToolOutput) => `capstan.front-end:${callId}`

/** The outputs that a call waits for. A front end also sends those that it was given. */
export const awaitedOf = Effect.fnUntraced(function* (session: string, outputs: ReadonlyArray<ToolOutput>) {
  if (outputs.length === 0) return []
  const waiting = yield* listWaiting(yield* (yield* Visitor).reading(session))
  return outputs.filter((output) => waiting.some(({ id, kind }) => kind === "event" && id === eventFor(output)))
})

export const deliver = Effect.fnUntraced(function* (session: string, outputs: ReadonlyArray<ToolOutput>) {
  const [{ doing }, router] = [yield* Visitor, yield* Router]
  for (const output of outputs) {
    const [event, { content, isError }] = [eventFor(output), output]
    yield* doing(session, { kind: "send" }, (id) => router.deliver(event, { content, isError }, id))
  }
})

export interface Answer {
  readonly id: string
  readonly approval: Approval
}

/** Gives a turn what it waits for, and follows it from there. */
export const carryOn = Effect.fnUntraced(function* (
  session: string,
  answers: ReadonlyArray<Answer>,
  outputs: ReadonlyArray<ToolOutput>
) {
  const visitor = yield* Visitor
  yield* visitor.staying
  // If one of them is refused, none is given.
  for (const { approval, id } of answers) yield* visitor.answering(id, approval, session)
  if (outputs.length > 0) yield* visitor.checking(session, { kind: "send" })
  const answering = Effect.forEach(answers, ({ approval, id }) => answer(id, approval, session))
  if (outputs.length > 0) return yield* followWork(session, Effect.andThen(answering, deliver(session, outputs)))
  const ids = answers.map(({ id }) => id)
  return yield* followAnswers(session, ids, answering)
})
