/** What a test runtime has seen. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as Stream from "effect/Stream"
import type { Envelope } from "../core/Envelope.ts"
import { ProviderError } from "../core/Errors.ts"
import type { ModelRequest } from "../core/ModelRequest.ts"
import * as Plugin from "../plugin/Plugin.ts"
import type { ModelService } from "../stage/Model.ts"
import { Turn } from "../stage/Turn.ts"
import { MODEL_ID, play, type Reply } from "./Reply.ts"
import { problemsWith } from "./strict.ts"

/** A request that reached the model, and the turn that it came from. */
export interface SeenRequest extends ModelRequest {
  readonly agent: string | undefined
  readonly session: string | undefined
}

/** The service that holds what a `Test.layer` runtime has seen so far: its model requests, outbounds and logs. */
export class Recorded extends Context.Service<
  Recorded,
  {
    /** The model requests, one for each attempt at a model call. */
    readonly requests: Array<SeenRequest>
    /** The reasons for which a strict provider would have refused any of the requests. */
    readonly refusals: Array<string>
    readonly outbounds: Array<Envelope>
    /** Log lines, which are kept here and not printed. */
    readonly logs: Array<string>
  }
>()("effect-capstan/testing/Recorded") {}

/** The kit's own hooks stand outside or inside all others. */
export const [OUTERMOST, INNERMOST] = [{ priority: Number.MIN_SAFE_INTEGER }, { priority: Number.MAX_SAFE_INTEGER }]

/** A record, the logger and the plugin that fill it, and a strict model that gets its replies from `next`. */
export const makeRecorder = (next: (request: SeenRequest, turn: Turn["Service"] | undefined) => Reply) => {
  const recorded = Recorded.of({ requests: [], refusals: [], outbounds: [], logs: [] })
  const logger = Logger.map(Logger.formatSimple, (line) => void recorded.logs.push(line))

  const stream: ModelService["stream"] = (request) =>
    Effect.contextWith((context: Context.Context<never>) => {
      const turn = Context.getOrUndefined(context, Turn)
      const seen = { ...request, agent: turn?.agent, session: turn?.session }
      const number = recorded.requests.push(seen)
      const problems = problemsWith(request)
      if (problems.length === 0) return Effect.succeed(play(next(seen, turn)))
      const message = `A strict provider would refuse request ${number}: ${problems.join("; ")}.`
      recorded.refusals.push(message)
      return Effect.fail(new ProviderError({ reason: "invalid-request", message }))
    }).pipe(Stream.unwrap)

  return {
    recorded,
    model: { id: MODEL_ID, stream },
    services: Context.add(Context.make(Recorded, recorded), Logger.CurrentLoggers, new Set([logger])),
    plugin: Plugin.make("testing").dispatchOutbound(
      "capture",
      ({ outbound }) => recorded.outbounds.push(outbound),
      INNERMOST
    )
  }
}
