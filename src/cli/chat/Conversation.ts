/** The chat as a channel on the router, whichever way it is shown. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { randomBytes } from "node:crypto"
import type { Approver } from "../../agent/tools/approval.ts"
import { contentAsText } from "../../builtin/wording.ts"
import type { Channel } from "../../channel/Channel.ts"
import { Router } from "../../channel/Router.ts"
import { Admission } from "../../core/Admission.ts"
import { InvalidInput } from "../../core/Errors.ts"
import type { Part } from "../../core/Message.ts"
import { checkName } from "../../core/text/names.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import { timerListeners } from "../../session/timers.ts"
import { Model } from "../../stage/Model.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { sandboxRouting } from "../config/environment.ts"
import { CHANNELS, latestOwnSession } from "../opening.ts"
import { load } from "../plugins/load.ts"
import type { Settings } from "../config/settings.ts"
import { logger, logText } from "../terminal.ts"
import { openRuntime } from "../turn/openRuntime.ts"
import { timersNotice } from "../turn/timersNotice.ts"
import { makeModels, type Models } from "./models.ts"

export interface Conversation {
  readonly settings: Settings
  readonly models: Models
  readonly runtime: Effect.Success<ReturnType<typeof openRuntime>>
  session: string
  /** The session whose timers may fire. */
  firing?: string | undefined
}

/** How a conversation is shown. */
export interface Face {
  readonly approver: Approver["Service"] | undefined
  /** Shows one turn, which keeps pace with it. */
  readonly show: (events: Stream.Stream<StreamEvent>, conversation: Conversation) => Effect.Effect<unknown, unknown>
  /** Shows a message that is not a turn's own answer. */
  readonly receive: (text: string) => Effect.Effect<unknown, unknown>
}

export const freshSession = () => randomBytes(6).toString("hex")

export const tapeOf = ({ settings, session }: Conversation) => ({ namespace: settings.workspace, session })

/** The failure of the latest turn, once that has been shown. */
interface Shown {
  failure?: string | undefined
}

const channelOf = (conversation: Conversation, face: Face, shown: Shown): Channel => {
  /** What the running turn has sent. Its answer is among that, and has been shown as it streamed. */
  const sent: Array<string> = []
  const showRest = (event: StreamEvent) =>
    event.kind === "final" && event.status === "done"
      ? Effect.forEach(
          sent.splice(0).filter((text) => text !== event.text),
          face.receive
        )
      : Effect.void
  return {
    wrapStream: (events, { session }) => {
      if (session !== conversation.session) return Stream.empty
      let last: StreamEvent | undefined
      const watched = Stream.mapArray(events, (batch) => ((last = batch.at(-1)), batch))
      shown.failure = undefined
      return conversation.models.advance.pipe(
        Effect.andThen(face.show(watched, conversation)),
        Effect.map(() => (shown.failure = last?.kind === "final" ? last.error?.message : undefined)),
        Effect.andThen(() => (last ? showRest(last) : Effect.void)),
        Stream.fromEffect
      )
    },
    send: ({ content, inbound, status }) => {
      if (inbound?.session !== conversation.session) return face.receive(contentAsText(content))
      return status === "done" && sent.push(contentAsText(content))
    }
  }
}

/** The router logs each turn that fails. That is left out only if it repeats what has just been shown. */
const loggerFor = (shown: Shown) =>
  Logger.make((log) => {
    if (shown.failure && logText(log).includes(shown.failure)) shown.failure = undefined
    else logger.log(log)
  })

/** Opens the runtime and its router for the scope. */
export const openConversation = Effect.fnUntraced(function* (settings: Settings, face: Face) {
  const named = settings.session ?? freshSession()
  yield* checkName("session id", named)
  const set = yield* load(settings)
  const models = yield* makeModels(settings, set)
  const own = { model: Context.make(Model, models.model), approver: face.approver }
  const runtime = yield* openRuntime(settings, "create", Effect.succeed(set), own)
  const session = settings.continues
    ? yield* Effect.provideContext(latestOwnSession(settings.workspace), runtime.services)
    : named
  const conversation: Conversation = { settings, models, runtime, session }
  const shown: Shown = {}
  const open = () => Effect.succeed(channelOf(conversation, face, shown))
  const router = yield* Router.layer({
    namespace: settings.workspace,
    recover: false,
    fires: ({ channel, session }) =>
      CHANNELS.includes(channel) &&
      conversation.firing !== undefined &&
      // A child in the background has the timers of its waits in its own session.
      (session === conversation.firing || session.startsWith(`${conversation.firing}/`)),
    channels: { chat: open, cli: open },
    enabled: ({ kind }) => kind === "lifecycle",
    ...sandboxRouting(settings)
  }).pipe(Layer.provide(Logger.layer([loggerFor(shown)])), Layer.build, Effect.provideContext(runtime.services))
  return { conversation, services: Context.merge(runtime.services, router) }
})

/** Lets the session's timers fire. Any sooner, one that is overdue would pass for work that an earlier chat left. */
export const startTimers = (conversation: Conversation) =>
  TapeStore.useSync((store) => {
    conversation.firing = conversation.session
    timerListeners.get(store)?.(0)
  })

/** Stops them as the chat leaves the session, and gives what the user should know of those that are left. */
export const stopTimers = (conversation: Conversation) =>
  Effect.suspend(() => {
    conversation.firing = undefined
    return timersNotice(conversation.settings, conversation.session, conversation.runtime.isDurable)
  })

/** Whether this chat still has work for its session after a while. Another process's turn is none of its own. */
export const isWorking = ({ session }: Conversation, after: Duration.Input = 0) =>
  Router.use((router) => Effect.map(Effect.timeoutOption(router.idle({ session }), after), Option.isNone))

/** While a turn runs, the message steers it, unless a hook decides otherwise. */
export const submit = Effect.fnUntraced(function* (
  conversation: Conversation,
  text: string,
  attached: ReadonlyArray<Part> = []
) {
  const { session } = conversation
  const content = attached.length === 0 ? text : [{ type: "text", text } as const, ...attached]
  const router = yield* Router
  // Its answer would appear in whichever process took its turn.
  if (!(yield* isWorking(conversation)) && (yield* router.snapshot({ session })).isRunning) {
    const message = `Not sent: session "${session}" has another process's turn. Wait for it, or if that process has gone, open the session again with /sessions ${session}`
    return yield* new InvalidInput({ message })
  }
  return yield* router.submit({ content, channel: "chat" }, { session, preferred: Admission.steer })
})
