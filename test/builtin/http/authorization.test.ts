import { Data, Effect } from "effect"
import { HttpServerResponse } from "effect/http"
import { HttpApiError } from "effect/http-api"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { ownerOf } from "effect-capstan/channel"
import * as Http from "effect-capstan/http"
import { Tapes, TapeStore } from "effect-capstan/tape"
import { expect, it } from "vitest"
import { writePlan } from "../../../src/testing/eval/stored.ts"
import { start, team } from "../../agent/family.ts"
import { answer, desk } from "../../channel/desk.ts"
import { call as calling } from "../../harness.ts"
import { site, soon } from "./site.ts"

/** The token is the caller. The client's own is "default". */
const authenticate = ({ headers }) => Effect.succeed({ namespace: "default", caller: { id: headers.authorization } })
const staffed = (who, action) =>
  (who.caller.id === "staff" || Http.ownSessions(who, action)) && Http.notTheAsker(who, action)
const rules = { authenticate, authorize: staffed, inspector: true }
const on = (d) => Effect.provideService(TapeStore, d.store)
const run = (threadId, more) => ({ threadId, runId: "r", messages: [], tools: [], context: [], ...more })

it("every route refuses a stranger, or shows them nothing", () => {
  const d = desk()
  return site(
    d,
    async ({ as, call, say }) => {
      const [{ id }] = (await say("pay")).outcome.pending
      await say("later", { at: "2999-01-01T00:00:00Z", wait: 0 })
      const before = await Effect.runPromise(d.read("s"))
      const session = "s"
      const refused = {
        send: [["/messages", { session, content: "hi" }]],
        events: [["/events?session=s"]],
        cancel: [
          ["/cancel", { session }],
          ["/cancel", { session, timer: "t" }],
          ["/cancel", { session, key: "k" }]
        ],
        resume: [["/resume", { session }]],
        queue: [["/queue?session=s"]],
        tape: [["/tape?session=s"]],
        search: [["/search?q=pay&session=s"]],
        approvals: [["/approvals?session=s"]],
        answer: [
          [`/approvals/${id}`, { approved: true }],
          [`/approvals/${id}`, { approved: false, session }]
        ],
        waiting: [["/waiting?session=s"]],
        deliver: [
          ["/deliver", { session, event: "e" }],
          ["/deliver", { session: "unborn", event: "e" }]
        ],
        retry: [["/set-aside/retry", { session, key: "k" }]],
        agUi: [
          ["/ag-ui", run("s", { messages: [{ id: "m", role: "user", content: "hi" }] })],
          ["/ag-ui", run("s", { resume: [{ interruptId: id, status: "resolved", payload: { approved: true } }] })]
        ],
        chat: [
          { role: "user", parts: [{ type: "text", text: "hi" }] },
          {
            role: "assistant",
            parts: [{ type: "tool-pay", state: "approval-responded", approval: { id, approved: true } }]
          }
        ].map((message) => ["/chat", { id: session, messages: [{ id: "m", ...message }] }]),
        resumeChat: [["/chat/s/stream"]],
        request: [["/request?session=s"]],
        host: [["/host"]],
        evals: [["/evals"]],
        evalRuns: [["/evals/runs?name=e"]]
      }
      // A new route needs a case here.
      const routes = Object.values(Http.Api.groups).flatMap(({ endpoints }) => Object.keys(endpoints))
      expect(new Set(routes)).toEqual(new Set([...Object.keys(refused), "sessions", "setAside", "openApi", "health"]))
      for (const [path, body] of Object.values(refused).flat())
        expect([path, await as("bob").call(path, body)]).toMatchObject([path, { code: 403, reason: "forbidden" }])
      for (const [path, field] of [
        ["/sessions", "sessions"],
        ["/search?q=pay", "hits"],
        ["/approvals", "approvals"],
        ["/waiting", "waiting"]
      ]) {
        expect((await as("bob").call(path))[field]).toEqual([])
        expect((await call(path))[field]).not.toEqual([])
      }
      expect((await Effect.runPromise(d.read("s"))).filter(({ kind }) => kind !== "handled")).toEqual(
        before.filter(({ kind }) => kind !== "handled")
      )
    },
    rules
  )
})

it("totals and limits count only what the caller may read", () => {
  const d = desk()
  return site(
    d,
    async ({ as, call, say }) => {
      for (const session of ["a1", "a2"]) await say("kiwi", { session })
      for (const session of ["b1", "b2"]) await as("bob").say("kiwi", { session })
      expect(await call("/sessions?q=kiwi&limit=1&offset=1")).toMatchObject({ total: 2, sessions: [{ session: "a1" }] })
      expect((await call("/search?q=kiwi&limit=1")).hits).toMatchObject([{ session: "a2" }])
      expect((await as("staff").call("/sessions")).total).toBe(4)

      const setAside = {
        kind: "message",
        id: "k",
        session: "x",
        at: 0,
        content: "boom",
        envelope: {},
        caller: { id: "bob" }
      }
      await Effect.runPromise(
        d.store.enqueue({ namespace: "default\0shelf", session: "x" }, { key: "message:k", data: { at: 0, setAside } })
      )
      expect((await call("/set-aside")).messages).toEqual([])
      expect((await as("bob").call("/set-aside")).messages).toMatchObject([{ session: "x" }])
    },
    rules
  )
})

it("an eval's runs are those of the caller's namespace that the caller may read", () => {
  const d = desk()
  const runs = ["mine", "bobs"].map((session) => ({ variant: "v", case: session, repeat: 0, session }))
  const plan = (namespace, name) => writePlan(namespace, name, { round: 0, scorers: ["s"], runs })
  return site(
    d,
    async ({ as, call, say }) => {
      await Promise.all([say("hi", { session: "mine" }), as("bob").say("hi", { session: "bobs" })])
      await Effect.runPromise(on(d)(Effect.all([plan("default", "e"), plan("other", "theirs")])))
      expect((await call("/evals")).evals).toEqual(["e"])
      expect((await call("/evals/runs?name=theirs")).code).toBe(404)
      expect((await call("/evals/runs?name=e")).runs).toMatchObject([{ session: "mine" }])
      expect((await as("staff").call("/evals/runs?name=e")).runs).toHaveLength(2)
    },
    { ...rules, authorize: (who, action) => action.kind === "describe" || staffed(who, action) }
  )
})

it("a tape keeps back the details of an unknown error that was tried again", () => {
  const d = desk()
  const retries = [{ error: { kind: "unknown", message: "password=hunter2" } }]
  const step = { position: 0, at: 0, kind: "model_call", usage: { inputTokens: 1, outputTokens: 1 }, durationMs: 1 }
  return site(d, async ({ call }) => {
    const lease = d.store.acquire({ namespace: "default", session: "s" })
    await Effect.runPromise(
      Effect.scoped(Effect.flatMap(lease, (held) => d.store.append(held, [{ ...step, retries }])))
    )
    const [{ retries: shown }] = (await call("/tape?session=s")).entries
    expect(shown).toEqual([{ error: { kind: "unknown", message: expect.stringContaining("are in the log") } }])
  })
})

it("a timer makes an owner, only one of many callers begins a session, and an early stream is cut off", () => {
  const slow = Plugin.make("slow").admitMessage("slow", () => Effect.as(Effect.sleep(5), undefined))
  return site(
    desk({ plugins: [slow] }),
    async ({ as, say }) => {
      await say("later", { session: "t", at: "2999-01-01T00:00:00Z", wait: 0 })
      expect((await as("bob").say("mine", { session: "t" })).code).toBe(403)
      expect((await as("bob").say("mine", { session: "t.aside-0123456789ab" })).code).toBe(403)

      const early = await as("eve").events()
      const sent = await Promise.all(["a", "b", "c", "d"].map((name) => as(name).say("secret")))
      expect(sent.map(({ code }) => code).toSorted((a, b) => a - b)).toEqual([200, 403, 403, 403])
      expect(await early.until("final")).toMatchObject([{ kind: "error", error: { reason: "forbidden" } }])
    },
    rules
  )
})

it("a child and a fork belong to their root's owner, and a child's ask is its root's caller's", () => {
  const script = (request) =>
    request.messages.at(-1).content === "delegate" ? start("helper", "pay") : answer(request)
  const first = desk()
  const d = desk({
    script,
    agent: { plugins: [...first.plugins, team("team", Agent.make({ name: "helper", plugins: first.plugins }))] }
  })
  return site(
    d,
    async ({ as, call, say }) => {
      await say("hi")
      const [{ id }] = (await as("staff").say("delegate")).outcome.pending
      await Effect.runPromise(on(d)(Tapes.fork({ namespace: "default", session: "s" }, { as: "copy" })))
      const { sessions } = await call("/sessions")
      expect([sessions.length, (await as("bob").call("/sessions")).total]).toEqual([3, 0])
      expect((await as("staff").call(`/approvals/${id}`, { approved: true })).code).toBe(403)
      expect((await call(`/approvals/${id}`, { approved: true, wait: 60 })).outcome.status).toBe("done")
      const { session } = sessions.find((each) => each.session.startsWith("s/"))
      expect(await Effect.runPromise(on(d)(ownerOf({ namespace: "default", session })))).toEqual({
        caller: { id: "default" }
      })
    },
    rules
  )
})

const patient = (options) => {
  const guard = Plugin.make("patient").guard("pay", () => Verdict.ask("Sure?", options))
  const d = desk()
  return {
    paid: d.paid,
    d: desk({
      agent: { plugins: [d.plugins[0], guard] },
      script: (request) => (request.messages.at(-1).content === "pay" ? calling("pay", { amount: 1 }) : "ok")
    })
  }
}

it("an ask outlasts messages and a refused answer, and stays its first caller's", () => {
  const { d, paid } = patient({ outlastsMessages: true })
  return site(
    d,
    async ({ as, call, say }) => {
      const [{ id }] = (await say("pay")).outcome.pending
      expect((await as("staff").say("any news?")).outcome.status).toBe("done")
      expect((await call(`/approvals/${id}`, { approved: true })).code).toBe(403)
      expect([paid, (await call("/approvals")).approvals]).toMatchObject([[], [{ id }]])
      expect((await as("staff").call(`/approvals/${id}`, { approved: true, wait: 60 })).outcome.status).toBe("done")
      expect(paid).toEqual([1])
    },
    rules
  )
})

it("an ask expires", () => {
  const { d, paid } = patient({ expiresIn: "50 millis" })
  return site(
    d,
    async ({ as, call, say }) => {
      const [{ id }] = (await say("pay")).outcome.pending
      await soon(async () => JSON.stringify(await call("/tape?session=s"))).toContain("No answer came in time")
      expect([(await as("staff").call(`/approvals/${id}`, { approved: true })).code, paid]).toMatchObject([
        expect.toBeOneOf([400, 404]),
        []
      ])
    },
    rules
  )
})

class NoCredit extends Data.TaggedError("NoCredit") {}
class Moved extends Data.TaggedError("Moved") {}
const noCredit = () => Effect.fail(new NoCredit({ message: "Top up." }))

it("an authorize that fails refuses, and the host's errors get their responses", () => {
  const failing = Plugin.make("failing")
    .admitMessage("credit", ({ envelope }) => (envelope.content === "admit" ? noCredit() : undefined))
    .buildPrompt("credit", () => noCredit())
  const verdicts = {
    throws: () => JSON.parse("secret"),
    fails: () => Effect.fail(new Error("secret")),
    vague: () => "yes",
    forbids: () => Effect.fail(new HttpApiError.Forbidden()),
    poor: noCredit,
    moved: () => Effect.fail(new Moved({ message: "elsewhere" })),
    default: () => Effect.succeed(true)
  }
  const d = desk({ plugins: [failing] })
  const options = {
    authenticate: (request) => (request.headers.authorization === "broke" ? noCredit() : authenticate(request)),
    authorize: ({ caller }) => verdicts[caller.id](),
    errors: { NoCredit: 402, Moved: ({ message }) => HttpServerResponse.jsonUnsafe({ to: message }, { status: 410 }) }
  }
  return site(
    d,
    async ({ as, say }) => {
      const got = await Promise.all(["throws", "fails", "vague", "forbids", "moved"].map((name) => as(name).say("hi")))
      expect(got.map(({ code }) => code)).toEqual([500, 500, 403, 403, 410])
      expect([JSON.stringify(got).includes("secret"), got[4].to, await Effect.runPromise(d.read("s"))]).toEqual([
        false,
        "elsewhere",
        []
      ])
      for (const response of [
        await as("broke").say("hi"),
        await as("poor").say("hi"),
        await say("admit"),
        await say("turn")
      ])
        expect(response).toMatchObject({ code: 402, tag: "NoCredit", message: "Top up." })
    },
    options
  )
})

it("a caller who may not inspect is not shown the system prompt", () =>
  site(
    desk({ agent: { system: "House rules" } }),
    async ({ call, events, say }) => {
      await say("hi")
      expect([(await call("/tape?session=s")).code, (await call("/request?session=s")).code]).toEqual([403, 403])
      expect(JSON.stringify(await (await events()).until("handled"))).not.toContain("House rules")
    },
    { authorize: (_, { kind }) => kind !== "inspect" }
  ))
