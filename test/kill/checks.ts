/** What must hold whenever the store is read. Each check gives the cases that break it. */
import { isDeepStrictEqual } from "node:util"

export const ofKind = (entries, kind) => entries.filter((entry) => entry.kind === kind)

export const messagesBy = (entries, role) =>
  ofKind(entries, "message").flatMap(({ message }) => (message.role === role ? [message] : []))

const repeated = (items) => items.filter((item, index) => items.indexOf(item) < index)

/** Each call that has a side effect, with what the tape says became of it. */
const payments = (entries) => {
  const results = new Map(messagesBy(entries, "tool").map(({ callId, status }) => [callId, status]))
  const started = new Set(ofKind(entries, "tool_started").map(({ callId }) => callId))
  const approved = new Set(ofKind(entries, "approval_answered").map(({ id, approved }) => approved && id))
  return messagesBy(entries, "assistant")
    .flatMap(({ content }) => content.filter(({ name }) => name === "pay" || name === "refund"))
    .map(({ id, name, arguments: json }) => ({
      token: JSON.parse(json).token,
      status: results.get(id),
      mayHaveRun: started.has(id) && (name === "pay" || approved.has(id))
    }))
}

const checks = {
  "lost entry": ({ acknowledged, entries }) =>
    acknowledged
      .flatMap((write) => write.entries ?? [])
      .filter((entry) => !isDeepStrictEqual(entries[entry.position], entry))
      .map(({ kind, position }) => `${kind} at ${position}`),

  "lost inbox item": ({ acknowledged, entries, inbox }) => {
    const found = new Set([
      ...[...inbox, ...ofKind(entries, "dropped")].map(({ key }) => key),
      ...ofKind(entries, "turn_started").map(({ key }) => `turn:${key}`),
      ...ofKind(entries, "approval_answered").map(({ id }) => `approval:${id}`)
    ])
    return acknowledged.flatMap(({ key }) => key ?? []).filter((key) => !found.has(key))
  },

  "repeated side effect": ({ effects }) => repeated(effects),

  "misreported side effect": ({ effects, entries }) => {
    const calls = payments(entries)
    const allowed = calls.filter(({ mayHaveRun, status = "unknown" }) => mayHaveRun && /^(ok|unknown)$/.test(status))
    return [
      ...effects.filter((token) => !allowed.some((call) => call.token === token)),
      ...calls.filter(({ status, token }) => status === "ok" && !effects.includes(token)).map(({ token }) => token)
    ]
  },

  "refused request": ({ refusals }) => refusals,

  // Each message has its own text, and always the same key.
  "second turn for a key": ({ entries }) => repeated(messagesBy(entries, "user").map(({ content }) => content)),

  // Every attempt that gets to its end adds one to a durable counter.
  "lost state": ({ entries }) => {
    let [count, atStart] = [0, 0]
    return entries.flatMap(({ kind, values, status, position }) => {
      if (kind === "turn_started" || kind === "turn_resumed") atStart = count
      if (kind === "state") count = values.attempts
      const isWhole = kind === "turn_ended" && (status === "done" || status === "waiting")
      return isWhole && count !== atStart + 1 ? [`${count} after ${atStart}, at ${position}`] : []
    })
  },

  "broken law": ({ violations }) => violations.map((violation) => JSON.stringify(violation))
}

export const problemsIn = (evidence) =>
  Object.entries(checks).flatMap(([name, check]) => check(evidence).map((found) => `${name}: ${found}`))
