/** The stages that decide on a message before it has a turn: which session it is for, and whether it gets one. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { Admission, type Snapshot } from "../core/Admission.ts"
import * as Envelope from "../core/Envelope.ts"
import { InvalidInput } from "../core/Errors.ts"
import { firstAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

/** The input of the `ResolveSession` stage, and of `resolveSession` hooks. */
export interface ResolveSessionInput {
  readonly envelope: Envelope.Envelope
}

const ADDRESS = ["session", "channel", "chatId"] as const

const addressOf = (envelope: Envelope.Envelope) => ADDRESS.map((name) => Envelope.field(envelope, name, ""))

/** The envelope's `session`, else `channel:chatId`, each of which defaults to `default`. */
export const sessionOf = (envelope: Envelope.Envelope): string => {
  const [session, channel, chatId] = addressOf(envelope).map((part) =>
    Predicate.isObjectKeyword(part) ? "" : String(part)
  )
  return session || `${channel || "default"}:${chatId || "default"}`
}

/**
 * The stage that says which session an inbound message belongs to. The default is the envelope's `session`, else
 * `channel:chatId`.
 */
export class ResolveSession extends Stage.make<ResolveSession, ResolveSessionInput, string>()(
  "ResolveSession",
  ({ envelope }) => {
    // Every object would be written as the same text, and strangers would share a session.
    const name = ADDRESS[addressOf(envelope).findIndex(Predicate.isObjectKeyword)]
    return name === undefined
      ? Effect.succeed(sessionOf(envelope))
      : Effect.fail(new InvalidInput({ message: `The envelope's ${name} must be a string or a number.` }))
  }
) {}

export const resolveSession = firstAnswer(ResolveSession)

/** The input of the `AdmitMessage` stage, of `admitMessage` hooks, and of a channel's `admit`. */
export interface AdmitMessageInput {
  readonly envelope: Envelope.Envelope
  readonly session: string
  readonly snapshot: Snapshot
}

/**
 * The stage that decides what the router does with a new message. By default, a message that arrives while a turn runs
 * is a follow-up.
 */
export class AdmitMessage extends Stage.make<AdmitMessage, AdmitMessageInput, Admission>()(
  "AdmitMessage",
  ({ snapshot }) => Effect.succeed(snapshot.isRunning ? Admission.followUp : Admission.process)
) {}

export const admitMessage = firstAnswer(AdmitMessage)
