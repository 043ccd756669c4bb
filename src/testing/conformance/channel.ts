/** The suite for a channel. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { fail, ok } from "node:assert"
import * as Agent from "../../agent/Agent.ts"
import type { OpenChannel } from "../../channel/Channel.ts"
import { Router } from "../../channel/Router.ts"
import { clip } from "../../core/text/clip.ts"
import { ProviderError } from "../../core/Errors.ts"
import { textOf } from "../../core/Message.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import type { Configs } from "../../plugin/config.ts"
import type { AnyPlugin } from "../../plugin/Contribution.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import * as Demo from "../../provider/Demo.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import * as MemoryTapeStore from "../../tape/MemoryTapeStore.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { makeHoldings } from "../simulation/resource.ts"
import { type Case, makeCase, same, type Steps } from "./Case.ts"

/**
 * The fake for `Conformance.channel`: a channel, connected to a transport that has the chats 1 and 2, each with a user
 * who may speak.
 */
export interface Transport {
  /** The function that opens the channel, or a plugin that has the channel. */
  readonly channel: OpenChannel | AnyPlugin
  /** Each plugin's config, by the plugin's name, as for `Capstan.layer`. */
  readonly config?: Configs | undefined
  /** Sends a message as the chat's user. An `id` that has been given before is the same message, delivered again. */
  readonly say: (message: {
    readonly id: number
    readonly chat: 1 | 2
    readonly text: string
  }) => Effect.Effect<unknown, unknown>
  /** The text of each message that the channel has put in a chat, as its user would see it now. */
  readonly read: (chat: 1 | 2) => ReadonlyArray<string>
  /** How many requests or connections the channel has open. */
  readonly open: () => number
}

/** The options of `Conformance.channel`. */
export interface ChannelOptions {
  /** `redelivery` leaves out the case for a transport that may deliver a message twice. */
  readonly without?: ReadonlyArray<"redelivery"> | undefined
  /** How long to wait for each thing that should happen. The default is 10 seconds. */
  readonly patience?: Duration.Input | undefined
}

type Events = Stream.Stream<StreamEvent, ProviderError>

const saying = (...deltas: ReadonlyArray<string>): Events =>
  Stream.fromIterable(deltas.map((delta) => ({ kind: "text", delta })))

/** A runtime and a router around the channel. A message's turn does what `script` has for a word in it. */
const makeFixture = Effect.fnUntraced(function* (transport: Transport, patience: Duration.Input) {
  const { channel, config = {} } = transport
  const store = Layer.succeed(TapeStore, yield* MemoryTapeStore.make)
  const { held, services } = makeHoldings()
  const script = new Map<string, Events>()
  const heard: Array<string> = []
  const model = Plugin.make("conformance").runModelStream("script", ({ prompt }) => {
    heard.push(textOf(prompt))
    return [...script].find(([word]) => textOf(prompt).includes(word))?.[1] ?? saying("Nothing is scripted for that.")
  })
  const isHosted = typeof channel === "function"
  const agents = [Agent.make({ name: "conformance", plugins: [model] })]
  // A service that the plugin lacks fails the start, and so each case.
  const runtime = Capstan.layer({ agents, config, plugins: (isHosted ? [] : [channel]) as Array<never> })
  const layer = Router.layer(isHosted ? { channels: { tried: channel } } : {}).pipe(
    Layer.provide(runtime),
    Layer.provide([store, Demo.layer()])
  )

  const until = (holds: () => boolean, complaint: () => string) =>
    Effect.timeoutOrElse(Effect.whileLoop({ while: () => !holds(), body: () => Effect.sleep(5), step: () => {} }), {
      duration: patience,
      orElse: () => Effect.sync(() => fail(complaint()))
    })
  const shown = (chat: 1 | 2) => transport.read(chat).join("\n")
  const sees = (chat: 1 | 2, text: string) =>
    until(
      () => shown(chat).includes(text),
      () => `Chat ${chat} never showed ${JSON.stringify(text)}. It has: ${clip(JSON.stringify(shown(chat)), 500)}`
    )

  const outer = yield* Effect.scope
  let [scope, ids] = [yield* Scope.fork(outer), 0]
  const start = Effect.gen(function* () {
    scope = yield* Scope.fork(outer)
    const built = yield* Effect.provideContext(Layer.buildWithScope(Layer.fresh(layer), scope), services)
    const states = yield* Context.get(built, Router).channels
    ok(
      states.some(({ state }) => state === "up"),
      "It did not open."
    )
  })
  const say = (chat: 1 | 2, text: string, events: Events, id = ++ids) =>
    Effect.suspend(() => (script.set(text.split(" ")[0]!, events), Effect.as(transport.say({ id, chat, text }), id)))
  /** Whatever was said in a chat before this has been answered after it. */
  const settle = (chat: 1 | 2) => {
    const mark = `${ids}x`
    return Effect.andThen(say(chat, `ping${mark}`, saying(`pong${mark}`)), sees(chat, `pong${mark}`))
  }
  return {
    ...{ held, heard, start, say, sees, settle, shown, transport, until },
    stop: Effect.suspend(() => Scope.close(scope, Exit.void)),
    /** Which of these words the chat shows, in its order, and as often. */
    found: (chat: 1 | 2, ...words: ReadonlyArray<string>) => shown(chat).match(new RegExp(words.join("|"), "g")) ?? []
  }
})

type Fixture = Effect.Success<ReturnType<typeof makeFixture>>

const AWKWARD = ["1 < 2 && 3 > 2", "&amp;", "a_b [c](", "世界 👨‍👩‍👧 é", '"quoted"', "C:\\temp", "100%s", "${x}", "*open"]

const LONG = Array.from({ length: 600 }, (_, index) => `word${index}`).join(" ") + "x" + "🙂".repeat(2_500) + "end"

const REDELIVERY = "a message that is delivered again has one turn"

const rules: Record<string, (fixture: Fixture) => Steps> = {
  *"a reply reaches the chat that asked, and no other"({ found, heard, say, sees, shown, until }) {
    // The first is answered only after the second, so the chat that spoke last is the wrong one.
    const later = Stream.fromEffectDrain(sees(2, "berry"))
    yield* say(1, "first", Stream.concat(later, saying("apple")))
    yield* until(
      () => heard.length > 0,
      () => "A message had no turn."
    )
    yield* say(2, "second", saying("berry"))
    yield* until(
      () => `${shown(1)}${shown(2)}`.includes("apple"),
      () => "The first chat's reply never came."
    )
    same([found(1, "apple", "berry"), found(2, "apple", "berry")], [["apple"], ["berry"]])
  },
  *"messages are answered in the order that they were sent"({ found, say, until }) {
    const answers = ["apple", "berry", "cherry"]
    for (const [index, each] of answers.entries()) yield* say(1, `question${index}`, saying(each))
    yield* until(
      () => found(1, ...answers).length >= answers.length,
      () => `Only these came: ${found(1, ...answers).join(", ")}.`
    )
    same(found(1, ...answers), answers)
  },
  *"a streamed reply is shown once, without the text of an attempt that was retried"({ found, say, settle }) {
    const retry = { kind: "error", error: { kind: "temporary", message: "Overloaded." }, retrying: true } as const
    yield* say(
      1,
      "stream",
      saying("mistake").pipe(Stream.concat(Stream.make(retry)), Stream.concat(saying("ap", "ple")))
    )
    yield* settle(1)
    same(found(1, "apple", "mistake"), ["apple"])
  },
  *"a failed turn is visible, and the next message is answered"({ say, sees, settle }) {
    yield* say(1, "break", Stream.fail(new ProviderError({ reason: "quota", message: "No credit" })))
    yield* sees(1, "No credit")
    yield* settle(1)
  },
  *"a turn that waits for a person shows why"({ say, sees }) {
    const pending = [{ id: "abcdefghi", name: "pay", arguments: {}, reason: "It costs money" }]
    yield* say(1, "pay", Stream.make({ kind: "final", status: "waiting", text: "It costs money", pending }))
    yield* sees(1, "It costs money")
  },
  *[REDELIVERY]({ heard, say, sees, settle, start, stop }) {
    const id = yield* say(1, "once", saying("apple"))
    yield* sees(1, "apple")
    // A channel that only remembers what it has seen has forgotten by then.
    yield* Effect.andThen(stop, start)
    yield* say(1, "once", saying("apple"), id)
    yield* settle(1)
    same({ turns: heard.filter((text) => text.includes("once")).length }, { turns: 1 })
  },
  *"the same words, said twice, have two turns"({ heard, say, settle }) {
    yield* say(1, "twice", saying("apple"))
    yield* say(1, "twice", saying("apple"))
    yield* settle(1)
    same({ turns: heard.filter((text) => text.includes("twice")).length }, { turns: 2 })
  },
  *"awkward text arrives as it was written, both ways"({ heard, say, sees }) {
    const text = AWKWARD.join("\n")
    yield* say(1, `awkward ${text}`, saying(text))
    for (const each of AWKWARD) yield* sees(1, each)
    ok(heard[0]?.includes(text), `The agent got: ${JSON.stringify(heard[0])}`)
  },
  *"a long reply arrives whole, with no character cut in two"({ say, sees, shown, transport }) {
    yield* say(1, "long", saying(LONG))
    yield* sees(1, "end")
    const isWhole = transport.read(1).every((text) => text.isWellFormed())
    ok(isWhole, "A message starts or ends with half a character.")
    ok(shown(1).replace(/\s/g, "").includes(LONG.replace(/\s/g, "")), "Some of it is missing, or out of order.")
  },
  *"an empty reply does not stop the channel"({ say, settle }) {
    yield* say(1, "quiet", saying(" "))
    yield* settle(1)
  },
  *"a turn that was cut off is answered in its chat after a reopening"({ heard, say, sees, start, stop, until }) {
    const events = Stream.suspend(() => (heard.length > 1 ? saying("apple") : Stream.never))
    yield* say(2, "slow", events)
    yield* until(
      () => heard.length > 0,
      () => "A message had no turn."
    )
    yield* Effect.andThen(stop, start)
    yield* sees(2, "apple")
  },
  *"closing it releases all that it holds"({ held, settle, stop, transport, until }) {
    yield* settle(1)
    yield* stop
    yield* until(
      () => transport.open() === 0 && held.size === 0,
      () => `It left behind: ${[...held.values(), `${transport.open()} open on the transport`].join(", ")}.`
    )
  }
}

/** Returns the conformance tests for a channel. `connect` starts a fake transport for the length of one test. */
export const channel = (
  connect: Effect.Effect<Transport, unknown, Scope.Scope>,
  { without = [], patience = Duration.seconds(10) }: ChannelOptions = {}
): Array<Case> =>
  Object.entries(rules)
    .filter(([name]) => !(name === REDELIVERY && without.includes("redelivery")))
    .map(([name, steps]) => {
      const work = Effect.gen(function* () {
        const fixture = yield* makeFixture(yield* connect, patience)
        yield* fixture.start
        yield* Effect.gen(() => steps(fixture))
      })
      // The transport is outside Effect, and a test's clock would never let a wait for it end.
      return makeCase(name, Effect.provideService(work, Clock.Clock, Clock.Clock.defaultValue()))
    })
