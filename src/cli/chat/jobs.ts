/** The part of `/jobs` that lists the session's children in the background, and stops one. */
import * as Effect from "effect/Effect"
import { childrenOf, forgetChild } from "../../agent/waiting/background.ts"
import { idToStop } from "../../builtin/shell/jobsCommand.ts"
import { Router } from "../../channel/Router.ts"
import { Ids } from "../../core/Ids.ts"
import { tapeFor } from "../../session/forks.ts"
import { Inbox, keyOf } from "../../session/Inbox.ts"
import { sessionsOf } from "../../session/Sessions.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { titleOf } from "../opening.ts"

/** The id of the call that started a child, by which the model knows it too. */
const idOf = ({ session }: TapeId) => session.slice(session.lastIndexOf("/") + 1)

/** A child is in its parent's inbox until it first has to wait, and then goes on from its own. */
const stop = Effect.fnUntraced(function* (parent: TapeId, child: TapeId) {
  const [store, mint, { session }] = [yield* TapeStore, yield* Ids, parent]
  const { post } = sessionsOf(yield* AgentRuntime).background
  const { forked } = yield* Inbox.read(store, parent)
  const keys = forked.filter((each) => tapeFor(parent, each).session === child.session).map(keyOf)
  if (keys.length > 0) yield* post(parent, { kind: "cancel", id: mint(16), session, keys, sparesTurn: true })
  yield* (yield* Router).quit(child)
  yield* forgetChild(store, parent, child)
  const content = `This is not from the user. The user has stopped the agent (${idOf(child)}), so it will not answer.`
  yield* post(parent, { kind: "returned", id: mint(16), session, content })
})

/** Gives the rows for `/jobs`. It gives none for an argument that does not name a child. */
export const childJobs = Effect.fnUntraced(function* (parent: TapeId, argument: string) {
  const children = yield* childrenOf(yield* TapeStore, parent)
  const rowOf = (child: TapeId, state: string) =>
    Effect.map(titleOf(child), (task) => [idOf(child), `A child: ${task} [${state}]`])
  if (argument === "") return yield* Effect.forEach(children, (child) => rowOf(child, "Running."))
  const id = idToStop(argument)
  const child = children.find((each) => idOf(each) === id)
  if (child === undefined) return []
  yield* Effect.uninterruptible(stop(parent, child))
  return [yield* rowOf(child, "Stopped.")]
})
