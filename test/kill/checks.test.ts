import { expect, it } from "vitest"
import { problemsIn } from "./checks.ts"
import { refusalOf } from "./provider.ts"

const [system, user] = [
  { role: "system", content: "Be brief." },
  { role: "user", content: "Hi" }
]
const calls = (...ids) => ({ role: "assistant", tool_calls: ids.map((id) => ({ id, function: { arguments: "{}" } })) })
const result = (id, content = "ok") => ({ role: "tool", tool_call_id: id, content })
const request = (...messages) => ({ tools: [], messages: [system, ...messages] })

it.each([
  ["no result for b", [calls("a", "b"), result("a")]],
  ["no result for a", [calls("a"), user, result("a")]],
  ["a result out of place, for a", [result("a")]],
  ["a result out of place, for a", [calls("a"), result("a"), result("a")]],
  ["a result out of place, for b", [calls("a", "b"), result("b"), result("a")]],
  ["a second call a", [calls("a"), result("a"), calls("a"), result("a")]],
  ["an empty assistant message", [{ role: "assistant", content: " " }, user]],
  ["a stand-in for a tool message", [calls("a"), result("a", "[unknown] No result was recorded.")]],
  ["a lone surrogate", [calls("a"), result("a", "\ud800")]],
  ["nothing to reply to", [{ role: "assistant", content: "Hello" }]]
])("the provider refuses %s", (why, messages) => expect(refusalOf(request(user, ...messages))).toBe(why))

it("the provider lets only a new summary rewrite the conversation", () => {
  const summary = (number) => ({ role: "user", content: `Summary ${number}.` })
  const before = request(summary(1), user)
  expect(refusalOf(request(summary(1), user, calls("a"), result("a")), before)).toBeUndefined()
  expect(refusalOf(request(summary(2)), before)).toBeUndefined()
  for (const after of [request(summary(1)), request(user), { ...request(summary(2)), tools: [{}] }]) {
    expect(refusalOf(after, before)).toBe("it does not extend the request before")
  }
})

const said = (message) => ({ kind: "message", message })
const paid = (name, status) => [
  said({ role: "assistant", content: [{ id: "a", name, arguments: '{"token":"t"}' }] }),
  { kind: "tool_started", callId: "a" },
  said({ role: "tool", callId: "a", status })
]

it.each([
  ["lost entry: event at 0", { acknowledged: [{ entries: [{ kind: "event", position: 0 }] }] }],
  ["lost inbox item: approval:a", { acknowledged: [{ key: "approval:a" }] }],
  ["second turn for a key: Hi", { entries: [said(user), said(user)] }],
  ["misreported side effect: t", { entries: paid("pay", "ok") }],
  ["misreported side effect: t", { entries: paid("pay", "cancelled"), effects: ["t"] }],
  ["misreported side effect: t", { entries: paid("refund", "ok"), effects: ["t"] }]
])("the checks find a %s", (problem, evidence) => {
  const nothing = { acknowledged: [], entries: [], inbox: [], effects: [], refusals: [], violations: [] }
  expect(problemsIn({ ...nothing, ...evidence })).toEqual([problem])
})
