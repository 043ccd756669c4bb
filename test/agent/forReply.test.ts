import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import { Approvals, Approver, Wait } from "effect-capstan/agent"
import { closeLast } from "../../src/agent/waiting/unfinished.ts"
import { call, dyingAfter, Pay, restarts } from "../harness.ts"

const paying = () => {
  const starts = []
  const pay = () => (starts.push("pay"), Effect.asVoid(Wait.forReply("Which card?")))
  const script = ({ messages }) => (messages.length === 1 ? call("pay", { amount: 1 }) : "done")
  const { open, read } = restarts()
  return { starts, read, open: (more) => open({ script, plugins: [Plugin.make("p").tool(Pay, pay)], ...more }) }
}
const message = { content: "hi", session: "s" }
const resume = Capstan.resume({ session: "s" })

it.effect.each([
  ["a reply", 2, (id) => Effect.andThen(Approvals.answer(id, { approved: true, reply: "Visa" }), resume)],
  ["a denial", 1, (id) => Effect.andThen(Approvals.answer(id, { approved: false }), resume)],
  [
    "an approval with no reply",
    1,
    (id) => Effect.andThen(Effect.flip(Approvals.answer(id, { approved: true })), resume)
  ],
  ["a resume", 1, () => resume],
  ["a new message", 1, (_, agent) => agent.processInbound(message)]
])("after %s, a tool that stopped to ask has started %i times", ([, times, next]) =>
  Effect.gen(function* () {
    const { open, starts } = paying()
    const [first, second] = [open(), open()]
    const { pending } = yield* first.provide(first.agent.processInbound(message))
    yield* second.provide(next(pending[0].id, second.agent))
    expect(starts).toHaveLength(times)
  })
)

it.effect("a call that crashed while it asked is not kept for a later turn, which would start it again", () =>
  Effect.gen(function* () {
    const { open, read } = paying()
    const { agent, provide } = open({
      wrap: dyingAfter(({ kind }) => kind === "approval_requested"),
      host: [Layer.succeed(Approver, () => ({ approved: true, reply: "Visa" }))]
    })
    yield* Effect.flip(provide(agent.processInbound(message)))
    const written = []
    const held = {
      id: { namespace: "default", session: "s" },
      entries: yield* read("s"),
      store: { inbox: () => Effect.succeed([]) },
      append: (...entries) => Effect.sync(() => written.push(...entries))
    }
    expect(yield* closeLast(held, "all")).toEqual([])
    expect(written[0].message.status).toBe("unknown")
  })
)
