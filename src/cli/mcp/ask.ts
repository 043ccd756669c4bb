/** The tool that an MCP client calls, to take a turn. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Prompt from "effect/ai/Prompt"
import * as Tool from "effect/ai/Tool"
import { randomBytes } from "node:crypto"
import { describe } from "../../core/Errors.ts"
import type { TurnResult } from "../../core/TurnResult.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { requireSandboxOf, sandboxRecord } from "../config/environment.ts"
import { renderAsk, renderPending } from "../render/pending.ts"
import type { Settings } from "../config/settings.ts"

const optionalText = (description: string) => Schema.optionalKey(Schema.String.annotate({ description }))

class TurnFailed extends Schema.TaggedError<TurnFailed>()("TurnFailed", { message: Schema.String }) {}

export const Ask = Tool.make("ask", {
  description:
    "Send a message to a Capstan agent, which works in its own workspace with its own tools, and get its answer. " +
    "If the status is waiting, a person must answer or a wait must end first: show the user the text, and later ask again with the session alone.",
  parameters: Schema.Struct({
    message: optionalText("What to say. Leave it out to get the outcome of the session's last turn."),
    session: optionalText("The session to continue, from an earlier result. Leave it out for a new conversation.")
  }),
  success: Schema.Struct({
    session: Schema.String,
    status: Schema.Literals(["done", "waiting"]),
    text: Schema.String,
    pending: Schema.Array(Schema.Struct({ id: Schema.String, name: Schema.String, reason: Schema.String }))
  }),
  failure: TurnFailed
})

interface Host {
  readonly settings: Settings
  readonly isDurable: boolean
}

/** The client is given no way to answer: it is most likely a model, and the question is for a person. */
const waiting = ({ output, pending, session }: TurnResult, { isDurable, settings }: Host) =>
  pending.length === 0
    ? `Not finished: the turn is waiting, and needs no person.\n${output}\nWhen the wait is over, ask again with this session and no message.`
    : [
        "Not finished: the turn is waiting for a person.\n",
        output === "" ? "" : `${output}\n`,
        ...pending.map((each) => (isDurable ? renderPending(each, session, settings) : renderAsk(each))),
        isDurable
          ? "When they have answered, ask again with this session and no message. A new message cancels what waits."
          : "The store is memory, so nobody can answer. Start the server with another --store."
      ].join("")

export const ask = Effect.fnUntraced(function* ({ message, session: named }: Tool.Parameters<typeof Ask>, host: Host) {
  const runtime = yield* AgentRuntime
  const { workspace: namespace } = host.settings
  const known = named || host.settings.session
  const hasMessage = message !== undefined && message.trim() !== ""
  if (!hasMessage && known === undefined)
    return yield* new TurnFailed({ message: "Give a message, or the session whose last turn you want." })
  const session = known ?? randomBytes(6).toString("hex")
  const result = yield* Effect.mapError(
    hasMessage
      ? runtime.processInbound(
          { content: message, session, channel: "mcp", ...sandboxRecord(host.settings) },
          { namespace }
        )
      : Effect.andThen(requireSandboxOf(session, host.settings), runtime.resume({ namespace, session })),
    (error) => new TurnFailed({ message: `The turn of session "${session}" failed: ${describe(error)}` })
  )
  return {
    session: result.session,
    status: result.status,
    text: result.status === "done" ? result.output : waiting(result, host),
    pending: result.pending.map(({ id, name, reason }) => ({ id, name, reason }))
  }
})

/** For a client that shows its model the text alone. */
export const asText = ({ session, status, text }: Tool.Success<typeof Ask>) => [
  Prompt.textPart({ text }),
  Prompt.textPart({ text: `session: ${session}, status: ${status}` })
]
