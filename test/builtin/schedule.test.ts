import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Plugin } from "effect-capstan"
import { all, schedule } from "effect-capstan/builtin"
import { textOf } from "effect-capstan/core"
import { desk } from "../channel/desk.ts"
import { call } from "../harness.ts"

const settle = Effect.repeat(Effect.yieldNow, { times: 300 })

/** A message that is JSON is a tool call. Any other, or a result, is repeated. */
const script = ({ messages }) => {
  const said = textOf(messages.at(-1).content)
  return said.startsWith("[") ? call(...JSON.parse(said)) : said
}

const scheduling = (config = {}) => {
  const d = desk({ plugins: [schedule], script, config: { schedule: { zone: "Asia/Tokyo", ...config } } })
  const use = (name, args = {}) =>
    Effect.map(Effect.all([d.say(JSON.stringify([`schedule.${name}`, args]), { caller: "ada" }), d.idle]), () =>
      d.replies().at(-1)
    )
  return { ...d, use }
}

it.effect("a reminder comes back to the chat that asked, as its caller, and no earlier message changes", () => {
  const d = scheduling({ caveats: { fake: "keep this open." } })
  return Effect.gen(function* () {
    expect(yield* d.use("add", { name: "tea", text: "Say that the tea is ready.", inMinutes: 10 })).toBe(
      '"tea" fires on Thursday 1970-01-01T09:10:00+09:00. Tell the user: keep this open.'
    )
    yield* Effect.all([TestClock.adjust("10 minutes"), settle])
    expect(d.fake.sent.at(-1)).toMatchObject({
      content: expect.stringContaining("the tea is ready"),
      envelope: { channel: "fake", chatId: 1 }
    })
    expect((yield* d.read()).findLast(({ kind }) => kind === "turn_started").caller).toBe("ada")
    const [first, , last] = d.requests
    expect(textOf(last.messages.at(-2).content)).toContain(
      "It is Thursday 1970-01-01T09:10:00+09:00 in the user's time zone, Asia/Tokyo."
    )
    expect([last.system, last.messages.slice(0, 2)]).toEqual([first.system, first.messages])
  }).pipe(d.open())
})

it.effect("timers that set each other keep to the limit too", () => {
  const again = ({ messages }) =>
    messages.at(-1).role === "tool"
      ? messages.at(-1).content
      : call("schedule.add", { name: "again", text: "Again", inMinutes: 1 })
  const d = desk({ plugins: [schedule], script: again })
  return Effect.gen(function* () {
    yield* Effect.all([d.say("go"), d.idle, TestClock.adjust("1 minute"), settle, d.idle])
    expect(d.replies()).toEqual([expect.stringContaining("fires on"), expect.stringContaining("sooner than 5 minutes")])
  }).pipe(d.open())
})

it.effect("the limit holds for a name such as @hourly, and a zone may have spaces around it", () => {
  const d = scheduling({ minMinutes: 120, zone: " Asia/Tokyo " })
  return Effect.gen(function* () {
    const add = (more) => d.use("add", { name: "news", text: "News", ...more })
    expect(yield* add({ cron: "@hourly" })).toMatch(/at most once in 120 minutes/)
    expect(yield* add({ cron: "@daily", zone: "UTC " })).toMatch(/in UTC, next on Friday/)
  }).pipe(d.open())
})

it.effect("schedules are in the user's zone, are limited, and can be listed and removed", () => {
  const d = scheduling({ maxTimers: 1 })
  return Effect.gen(function* () {
    const add = (more) => d.use("add", { name: "news", text: "News", ...more })
    expect(yield* add({ cron: "0,1 8 * * *" })).toMatch(/at most once in 5 minutes/)
    expect(yield* add({ cron: "every day" })).toMatch(/cannot be used/)
    expect(yield* add({ at: "1960-01-01T00:00:00Z" })).toMatch(/has passed/)
    expect(yield* add({})).toMatch(/exactly one/)
    expect(yield* add({ cron: "0 8 * * 1-5" })).toMatch(/next on Friday 1970-01-02T08:00:00\+09:00/)
    expect(yield* add({ name: "other", inMinutes: 1 })).toMatch(/its limit/)
    expect(yield* d.use("list")).toMatch(/^- "news" fires on "0 8 \* \* 1-5" in Asia\/Tokyo/)
    expect(yield* d.use("remove", { name: "news" })).toBe('Removed "news".')
    expect(yield* d.use("list")).toBe("There are no timers.")
  }).pipe(d.open())
})

const Theirs = Tool.make("schedule.add", { success: Schema.String })

it.effect.each(["schedule", "calendar"])("a user's tool schedule.add, in the plugin %s, takes its place", (name) => {
  const d = desk({ plugins: [schedule, Plugin.make(name).tool(Theirs, () => Effect.succeed("theirs"))], script })
  return Effect.gen(function* () {
    yield* Effect.all([d.say('["schedule.add", {}]'), d.idle])
    expect(d.replies()).toEqual(["theirs"])
    expect(JSON.stringify(d.requests[0])).not.toMatch(/schedule.list|time zone/)
  }).pipe(d.open())
})

it("every built-in since the first release gives way to users' plugins", () =>
  expect(all.flatMap((each) => ("~givesWay" in each ? [] : each.name)).join(" ")).toBe(
    "ask-user fs mcp memory permissions sandbox shell skills spill tapes telegram todo web workspace"
  ))
