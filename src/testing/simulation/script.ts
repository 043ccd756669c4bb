/** Plays the model in a scenario, and marks the points in a turn at which other messages can arrive. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { MountedAgent } from "../../agent/MountedAgent.ts"
import { codecOf } from "../../agent/tools/parameters.ts"
import { ToolCall, ToolHandler } from "../../agent/tools/ToolCall.ts"
import { viewOf } from "../../agent/View.ts"
import type { Plugin } from "../../plugin/Builder.ts"
import { ModelCall } from "../../stage/ModelCall.ts"
import { rootTurn, Turn, type TurnFields } from "../../stage/Turn.ts"
import { makeArgumentFiller } from "../explore/seenValues.ts"
import { OUTERMOST, type SeenRequest } from "../Recorded.ts"
import type { Reply } from "../Reply.ts"
import { playedIn, type PlayedTurn } from "./PlayedTurn.ts"
import type { Saboteur } from "./Saboteur.ts"

/** What a simulated model answers when its replies have run out. */
const DONE = "Done."

/** A small value that fits the agent's `output`, always the same. Where none can be generated, the turn fails on `DONE`. */
export const lastWordOf = ({ output }: MountedAgent): Effect.Effect<string> => {
  if (output === undefined) return Effect.succeed(DONE)
  const codec = codecOf(output.schema)
  return Effect.suspend(() => Arbitrary.sampleEffect(Arbitrary.schema(codec), { count: 1, size: 1, seed: 0 })).pipe(
    Effect.flatMap(([value]) => Schema.encodeEffect(Schema.fromJsonString(codec))(value)),
    Effect.catchDefect(Effect.fail),
    Effect.orElseSucceed(() => DONE)
  )
}

export const makeScript = (
  all: ReadonlyArray<PlayedTurn>,
  lastWords: ReadonlyMap<string | undefined, string>,
  saboteur: Saboteur,
  concurrent: boolean
) => {
  /** A child in the background knows its parent's turn only by its id. */
  const byTurn = new Map<string, PlayedTurn | undefined>()
  const playedOf = (turn: TurnFields) => {
    const { id, tape } = rootTurn(turn)
    return byTurn.get(id) ?? byTurn.set(id, playedIn(all, tape.entries)).get(id)
  }
  const fill = makeArgumentFiller()
  const hasUses = /"(uses|quotesResult)":/.test(
    JSON.stringify(all.map(({ script: { replies, children } }) => [replies, children]))
  )

  /** By the count of replies on the tape, so that a retry or a resume gets the reply that it missed. */
  const reply = (request: SeenRequest, turn: TurnFields | undefined): Reply => {
    if (request.purpose === "summary") return saboteur.reply("A summary.")
    const { replies, children } = (turn && playedOf(turn))?.script ?? {}
    const script = turn?.parent === undefined ? replies : children?.[turn.agent]
    const next = script?.[viewOf(turn?.tape.entries ?? []).replies.length] ?? lastWords.get(turn?.agent) ?? DONE
    return saboteur.reply(hasUses ? fill(next, request) : next)
  }

  /** At each point a turn sleeps, so that other sessions catch up with it, and other messages arrive. */
  const point = (place: string) =>
    Turn.use((turn) => {
      const [{ session }, played] = [rootTurn(turn), playedOf(turn)]
      if (played !== undefined) Object.assign(played, { session, place, points: played.points + 1 }).notify()
      return Effect.sleep(1)
    })
  const attach = (plugin: Plugin): Plugin =>
    concurrent
      ? plugin
          .around(
            ModelCall,
            "point",
            (request, next) => Stream.unwrap(Effect.map(point("at a model call"), () => next(request))),
            OUTERMOST
          )
          .around(
            ToolHandler,
            "point",
            (call, next) => Effect.andThen(point(`at the handler of ${call.name}`), next(call)),
            OUTERMOST
          )
          .around(
            ToolCall,
            "point",
            (call, next) => Effect.tap(next(call), point(`after the call to ${call.name}`)),
            OUTERMOST
          )
      : plugin

  return { reply, attach }
}
