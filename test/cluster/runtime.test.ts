import { expect, it } from "@effect/vitest"
import { Context, Data, Effect, Fiber, Layer, Option, Redacted, Schema, Stream } from "effect"
import { TestClock } from "effect/testing"
import { Capstan, Plugin, Turn } from "effect-capstan"
import { Admission } from "effect-capstan/channel"
import { NotFound, TurnState } from "effect-capstan/core"
import { LoadState } from "effect-capstan/stage"
import { violationsIn } from "effect-capstan/tape"
import { desk, fates, here } from "../channel/desk.ts"
import { inMemory, nodes } from "./nodes.ts"

const one = Effect.fnUntraced(function* (options, own, settings) {
  const all = nodes(inMemory(settings), options)
  return { ...all, ...(yield* all.node(own)) }
})

it.live("a turn gives the result and the events that it gives in one process", () =>
  Effect.gen(function* () {
    const text = "a lone \ud800 and a \0"
    const both = Effect.all([
      Effect.map(
        Capstan.processInbound({ content: text, channel: "web", chatId: 7 }),
        ({ turnId: _, state, ...rest }) => [state.toJSON(), rest]
      ),
      Stream.runCollect(Capstan.stream(text))
    ])
    const local = yield* desk().open()(both)
    expect(local[0][1]).toMatchObject({ session: "web:7", output: `re: ${text}` })
    expect(yield* (yield* one()).use(both)).toEqual(local)
  })
)

it.live("errors keep their class, or a user's its tag and plain fields, and no cause or secret crosses", () =>
  Effect.gen(function* () {
    class Refused extends Data.TaggedError("Refused") {}
    const refusing = Plugin.make("refusing").around(LoadState, "no", () =>
      Effect.fail(new Refused({ order: { id: 7 }, token: Redacted.make("x"), cause: "inner" }))
    )
    const { agent, use } = yield* one({ plugins: [refusing] })
    const error = yield* use(Effect.catchTag(agent.run("hi"), "Refused", Effect.succeed))
    expect([error.order, error.token, error.cause]).toEqual([{ id: 7 }, undefined, undefined])
    expect(yield* use(Effect.flip(Capstan.resume({ session: "none" })))).toBeInstanceOf(NotFound)
    expect(yield* use(Effect.flip(Capstan.compact({ session: "none" })))).toBeInstanceOf(NotFound)
    expect((yield* use(Effect.flip(agent.run("hi", { caller: 1n })))).message).toBe("The caller must be JSON.")
    const events = yield* use(Stream.runCollect(Stream.ignore(agent.stream("hi"))))
    expect(events.map(({ kind }) => kind)).toEqual(["error", "final"])
  })
)

it.live("the runner has per-turn services from restore, and the caller gets the turn's state", () =>
  Effect.gen(function* () {
    const User = Context.Service("User")
    const since = TurnState.durable("since", Schema.Date, new Date(0))
    const who = Plugin.make("who")
      .perTurn(User)
      .around(LoadState, "note", (input, next) =>
        Effect.flatMap(User, (user) =>
          Effect.map(next(input), (state) => ({ ...state, content: user, ...since.of(new Date(5)) }))
        )
      )
    const { agent, use } = yield* one({ plugins: [who], restore: (caller) => Layer.succeed(User, `user ${caller}`) })
    const { state } = yield* use(agent.processInbound("hi", { caller: 7 }))
    expect([state.get("content"), state.get(since)]).toEqual(["user 7", new Date(5)])
  })
)

it.live("a key gives one turn, an approval resumes one, and interrupting the caller interrupts one", () =>
  Effect.gen(function* () {
    const { agent, held, paid, read, requests, router, use } = yield* one()
    yield* use(Effect.repeat(agent.run("hi", { key: "k" }), { times: 1 }))
    expect(requests).toHaveLength(1)

    const { pending } = yield* use(Effect.flip(agent.run("pay")))
    expect((yield* use(Capstan.approve(pending[0].id))).status).toBe("done")
    expect(paid).toHaveLength(1)

    const running = yield* Effect.forkChild(use(agent.run("hold", here)))
    yield* Effect.andThen(held, Fiber.interrupt(running))
    expect(yield* use(agent.run("next", here))).toBe("re: next")
    const ends = (yield* read()).filter(({ kind }) => kind === "turn_ended")
    expect(ends.map(({ status }) => status)).toEqual(["interrupted", "done"])
    expect(yield* router.cancel(here)).toBe(false)
  })
)

it.live("a turn inside a turn is its child, though it comes through the cluster's runtime", () =>
  Effect.gen(function* () {
    const nesting = Plugin.make("nesting").beforeLlmCall("nest", () =>
      Turn.use(({ session }) =>
        session === "top"
          ? outer.use(outer.agent.run("inner", { session: "top" })).pipe(
              Effect.flip,
              Effect.map((error) => void seen.push(error.message))
            )
          : Effect.void
      )
    )
    const seen = []
    const outer = yield* one({ plugins: [nesting] })
    yield* outer.use(outer.agent.run("hi", { session: "top" }))
    expect(seen).toEqual([expect.stringContaining("would wait for it forever")])
  })
)

it.live("a channel's messages are queued, steered, forked and answered, and it sees their events", () =>
  Effect.gen(function* () {
    const { fake, held, read, release, replies, router, say } = yield* one()
    const activity = yield* router.watch(here)
    yield* Effect.andThen(say("hold"), held)
    yield* say("aside", { admission: Admission.process })
    expect((yield* fake.next).content).toBe("re: aside")
    yield* say("left", { admission: Admission.steer })
    const { key } = yield* say("later")
    yield* Effect.andThen(release, router.idle(here))
    expect(replies()).toEqual(["re: aside", "re: left", "re: later"])
    expect(fake.events.filter(({ kind }) => kind === "final")).toHaveLength(3)
    expect(violationsIn(yield* read())).toEqual([])
    const last = yield* Stream.runHead(Stream.filter(activity, (each) => each.kind === "handled" && each.key === key))
    expect(last.value.status).toBe("done")
  })
)

it.live("a channel that cannot send fails the turn, and an outbound of agent.run reaches the caller's router", () =>
  Effect.gen(function* () {
    const sent = []
    const send = ({ content }) => (
      sent.push(content),
      content === "re: bad" ? Effect.fail(new Error("no line")) : Effect.void
    )
    const { agent, read, router, say, use } = yield* one({}, { parts: { send } })
    yield* Effect.andThen(say("bad"), router.idle(here))
    expect(fates(yield* read())).toEqual(["message failed"])
    yield* use(agent.processInbound({ content: "direct", channel: "fake" }))
    expect(sent).toEqual(["re: bad", expect.stringContaining("The turn failed"), "re: direct"])
  })
)

it.live("a session that is never idle does not fill its mailbox, which would keep its replies from being sent", () =>
  Effect.gen(function* () {
    const { fake, held, release, router, say } = yield* one({}, {}, { entityMailboxCapacity: 8 })
    yield* Effect.andThen(say("hold", { key: "k" }), held)
    yield* Effect.repeat(say("hold", { key: "k" }), { times: 20 })
    const activity = yield* router.watch(here)
    yield* release
    expect((yield* fake.next).content).toBe("re: held")
    yield* Stream.runHead(Stream.filter(activity, ({ kind }) => kind === "handled"))
    expect(fake.sent).toHaveLength(1)
  })
)

it.live("a retry by key sends the reply that could not be sent, and only that", () =>
  Effect.gen(function* () {
    let tries = 0
    const send = () => (++tries === 1 ? Effect.fail(new Error("no line")) : Effect.void)
    const { agent, requests, use } = yield* one({}, { parts: { send } })
    const turn = use(agent.processInbound({ content: "hi", channel: "fake" }, { key: "k" }))
    expect((yield* Effect.flip(turn)).message).toContain("no line")
    yield* Effect.andThen(turn, turn)
    expect([tries, requests.length]).toEqual([2, 1])
  })
)

it.live("the stream of a turn that fails ends as it does in one process", () =>
  Effect.gen(function* () {
    const plugins = [
      Plugin.make("failing").around(LoadState, "no", () => Effect.fail(new NotFound({ message: "No." })))
    ]
    const events = Stream.runCollect(Stream.ignore(Capstan.stream("hi")))
    const local = yield* desk({ plugins }).open()(events)
    expect(local.at(-1)).toMatchObject({ status: "failed", session: "default:default" })
    expect(yield* (yield* one({ plugins })).use(events)).toEqual(local)
  })
)

it.live("a turn that could never reach a runner fails, and is not sent for ever", () =>
  Effect.gen(function* () {
    const { agent, stop, use } = yield* one()
    const tooLong = yield* Effect.flip(use(agent.run("\0".repeat(9_000_000))))
    expect([tooLong._tag, tooLong.message]).toEqual(["InvalidInput", expect.stringContaining("limit is 50331648")])
    yield* stop
    expect((yield* Effect.flip(use(agent.run("hi")))).message).toContain("after its Layer was released")
  })
)

it.effect("with no runner, a router and a caller each say so, and can still give up", () =>
  Effect.gen(function* () {
    // Giving up takes time too, so the clock runs until the end.
    yield* Effect.forkScoped(Effect.forever(TestClock.adjust("1 second")))
    const { agent, logs, router, say, use } = yield* one({}, {}, { runnerAddress: Option.none() })
    yield* say("anyone?")
    const running = use(agent.run("anyone?", { session: "direct" }))
    expect(yield* Effect.timeoutOption(running, "20 seconds")).toEqual(Option.none())
    expect(yield* router.cancel(here)).toBe(true)
    const warned = logs.flatMap((line) => /No runner has taken session \W+([\w:]+)/.exec(line)?.[1] ?? [])
    expect(warned.sort()).toEqual(["direct", here.session])
  })
)
