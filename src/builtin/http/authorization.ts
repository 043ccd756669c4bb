/** What a request may do. A route learns its namespace only from an `Access`, so it cannot skip the host's rule. */
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import { hash } from "node:crypto"
import { isDeepStrictEqual } from "node:util"
import type { Approval } from "../../agent/index.ts"
import { findAsks, ownerOf } from "../../channel/index.ts"
import { NotFound, type Pending } from "../../core/index.ts"
import { type TapeId, TapeStore } from "../../tape/index.ts"
import { Refused } from "./errors.ts"

/** The sender of an HTTP request, as the `authenticate` option identifies them. */
export interface Principal {
  /** The namespace whose sessions the request can reach. */
  readonly namespace: string
  /**
   * The sender's identity. It is recorded with each message and answer, and `restore` makes a turn's services from it.
   */
  readonly caller?: Schema.Json | undefined
  /** The name of the agent that takes the sender's messages. The default is the runtime's first. */
  readonly agent?: string | undefined
}

type Deed =
  | { readonly kind: "read" | "inspect" | "send" | "rewind" | "cancel" | "retry" }
  | { readonly kind: "deliver"; readonly event: string }
  | {
      readonly kind: "answer"
      readonly call: Pending
      readonly approved: boolean
      /** The caller whose turn made the call. */
      readonly asker: Schema.Json | undefined
    }

/** What an HTTP request is about to do, as the `authorize` option sees it. Later releases may add kinds. */
export type Action =
  | (Deed & {
      readonly session: string
      /** The caller who began the session, or its root if it is a child or a fork. */
      readonly owner: Schema.Json | undefined
      /** Nobody has begun the session. */
      readonly isNew: boolean
    })
  | { readonly kind: "describe"; readonly what: "api" | "host" }

/** A caller is compared as it is recorded, which is as JSON. */
export const isSameCaller = (caller: Schema.Json | undefined, recorded: Schema.Json | undefined) =>
  isDeepStrictEqual(JSON.parse(JSON.stringify(caller ?? null)), JSON.parse(JSON.stringify(recorded ?? null)))

/**
 * A rule for the `authorize` option: a caller can reach only their own sessions, and can begin new ones. Nobody may
 * deliver an event, since a tool trusts one to come from outside, as a payment's confirmation does.
 */
export const ownSessions = ({ caller }: Principal, action: Action): boolean => {
  if (action.kind === "describe") return action.what === "api"
  if (caller === undefined || caller === null || action.kind === "deliver") return false
  return action.isNew || isSameCaller(caller, action.owner)
}

/**
 * A rule for the `authorize` option: nobody may approve a call that their own turn made. They can still deny it, and
 * reply to a question.
 */
export const notTheAsker = ({ caller }: Principal, action: Action): boolean =>
  action.kind !== "answer" ||
  !action.approved ||
  action.call.needsReply === true ||
  (caller !== undefined && caller !== null && !isSameCaller(caller, action.asker))

const WORDS = {
  read: "read this session",
  inspect: "inspect this session",
  send: "send a message to this session",
  rewind: "rewind this session",
  cancel: "cancel this session's work",
  retry: "retry this session's work",
  deliver: "deliver this event",
  answer: "give this answer to this call",
  describe: "read about this server"
}

/** With no `allows`, everything is allowed and nothing is looked up. */
export const makeAccess = (namespace: string, allows: ((action: Action) => Effect.Effect<boolean>) | undefined) => {
  const insist = Effect.fnUntraced(function* (action: Action) {
    if (allows && !(yield* allows(action)))
      return yield* new Refused({ status: 403, reason: "forbidden", message: `You may not ${WORDS[action.kind]}.` })
  })

  /** Refuses the request, or says whether the session is new. */
  const check = Effect.fnUntraced(function* (session: string, deed: Deed) {
    if (!allows) return false
    const owner = yield* ownerOf({ namespace, session })
    yield* insist({ ...deed, session, owner: owner?.caller, isNew: owner === undefined })
    return owner === undefined
  })

  /** Does `work` to a session, if the deed is allowed. */
  const doing = Effect.fnUntraced(function* <A, E, R>(
    session: string,
    deed: Deed,
    work: (id: TapeId) => Effect.Effect<A, E, R>
  ) {
    const working = Effect.suspend(() => work({ namespace, session }))
    if (!(yield* check(session, deed))) return yield* working
    // Another caller may begin the session meanwhile, in any process.
    if (deed.kind === "read" || deed.kind === "inspect") return yield* Effect.tap(working, check(session, deed))
    // Sessions share 4,096 locks, so that the store keeps no lease for each, and no name.
    const lock = { namespace: "\0beginning", session: hash("sha256", `${namespace}\0${session}`).slice(0, 3) }
    const store = yield* TapeStore
    return yield* Effect.acquireUseRelease(
      Scope.make(),
      (scope) =>
        Scope.provide(store.acquire(lock), scope).pipe(Effect.andThen(check(session, deed)), Effect.andThen(working)),
      Scope.close
    )
  })

  /** One damaged session must not hide the others, and its owner is unknown. */
  const mayRead = Effect.fnUntraced(function* (session: string) {
    const owner = yield* Effect.catchIf(
      ownerOf({ namespace, session }),
      ({ reason }) => reason === "corrupt",
      () => Effect.undefined
    )
    return yield* allows!({ kind: "read", session, owner: owner?.caller, isNew: false })
  })

  /** What `find` gives, less whatever is in a session that the caller may not read. */
  const listing = Effect.fnUntraced(function* <A extends { readonly session: string }, E, R>(
    find: (namespace: string) => Effect.Effect<ReadonlyArray<A>, E, R>
  ) {
    const all = yield* find(namespace)
    if (!allows) return all
    const readable = new Set(yield* Effect.filter(new Set(all.map(({ session }) => session)), mayRead))
    return all.filter(({ session }) => readable.has(session))
  })

  return {
    isRestricted: allows !== undefined,
    doing,
    listing,
    /** Refuses the request now, before any of its other work is done. */
    checking: (session: string, deed: Deed) => Effect.asVoid(check(session, deed)),
    /** The id of a session that the caller may read. A stream that outlasts a turn has to ask again. */
    reading: (session: string) => doing(session, { kind: "read" }, Effect.succeed),
    describing: (what: "api" | "host") => Effect.as(insist({ kind: "describe", what }), namespace),
    /** Where to give an answer, if the caller may give it. */
    answering: Effect.fnUntraced(function* (id: string, { approved }: Approval, session: string | undefined) {
      if (!allows) return { namespace, ...(session && { session }) }
      const [found, ...copies] = yield* findAsks(id, { namespace, session })
      if (!found)
        return yield* new NotFound({ message: `No call "${id}" is waiting for approval. Nothing was changed.` })
      for (const each of [found, ...copies])
        yield* check(each.session, { kind: "answer", call: each.call, approved, asker: each.caller })
      return { namespace, ...(copies.length === 0 && { session: found.session }) }
    })
  }
}

export type Access = ReturnType<typeof makeAccess>
