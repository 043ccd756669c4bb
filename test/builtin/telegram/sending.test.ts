import { Effect, Latch, Stream } from "effect"
import { Router } from "effect-capstan/channel"
import { ProviderError } from "effect-capstan/core"
import { describe, expect, it } from "vitest"
import { pagesOf, styled } from "../../../src/builtin/telegram/pages.ts"
import { call, reply } from "../../harness.ts"
import { tooMany } from "./botApi.ts"
import { ADA, BOB, GROUP, soon, withBot } from "./rig.ts"

const delta = (text) => Stream.make({ kind: "text", delta: text })
const ending = (text) => Stream.make(reply([{ type: "text", text }]))
const after = (gate) => Stream.fromEffectDrain(gate.await)
const joined = (...streams) => streams.reduce((all, next) => Stream.concat(all, next))
const gates = (count) => Array.from({ length: count }, () => Latch.makeUnsafe())
const failing = (reason) => Stream.fail(new ProviderError({ reason, message: "Broken" }))

describe.concurrent("a draft", () => {
  {
    const [a, b] = gates(2)
    const script = () => joined(delta("One"), after(a), delta(" two"), after(b), ending("One two three"))
    withBot("grows while the bot types, and becomes the reply", { script }, function* ({ api, expect, run, shows }) {
      yield* run(function* () {
        api.say(ADA, "hi")
        yield* Effect.andThen(shows(ADA, "One …"), a.open)
        yield* soon(() => expect(api.callsTo("sendChatAction").length).toBeGreaterThan(1))
        yield* Effect.andThen(shows(ADA, "One two …"), b.open)
        yield* shows(ADA, "One two three")
      })
      expect(api.callsTo("editMessageText")).toHaveLength(2)
    })
  }
  {
    const [a, b] = gates(2)
    const script = [joined(delta("Wrong"), after(a), failing("server")), joined(after(b), ending("Right"))]
    withBot("loses the text of an attempt that is retried", { script }, function* ({ api, run, shows }) {
      yield* run(function* () {
        api.say(ADA, "hi")
        yield* Effect.andThen(shows(ADA, "Wrong …"), a.open)
        yield* Effect.andThen(shows(ADA, "…"), b.open)
        yield* shows(ADA, "Right")
      })
    })
  }
  {
    const [a] = gates(1)
    const script = [joined(delta("Half"), after(a), failing("quota"))]
    withBot("gives way to the turn's failure", { script }, function* ({ api, run, shows }) {
      yield* run(function* () {
        api.say(ADA, "hi")
        yield* Effect.andThen(shows(ADA, "Half …"), a.open)
        yield* shows(ADA, "The turn failed. Broken")
      })
    })
  }
  {
    const script = () => joined(delta("Half"), Stream.never)
    withBot("says that it stopped, if its turn is cancelled", { script }, function* ({ api, run, shows }) {
      yield* run(function* () {
        api.say(ADA, "hi")
        yield* shows(ADA, "Half …")
        api.say(ADA, "/cancel")
        yield* shows(ADA, "Half … (stopped)", "Cancelled.")
      })
    })
  }
  {
    const script = () => joined(delta("x".repeat(5000)), Stream.never)
    withBot("says so too as the router closes, however long it is", { script, speed: 1 }, function* (rig) {
      const { api, expect, run } = rig
      api.say(ADA, "hi")
      yield* run(soon(() => expect(api.texts(ADA)).toHaveLength(1)))
      expect(api.texts(ADA)).toEqual([expect.stringMatching(/^x+ … \(stopped\)$/)])
    })
  }
  {
    const [sending, answered] = gates(2)
    const calling = Stream.make(reply([call("echo", { text: "ran" })], "tool_calls"))
    const script = [joined(delta("Let me see"), after(sending), delta("."), calling), "Done"]
    withBot("never holds up the turn, and is replaced however late it lands", { script }, function* (rig) {
      const { api, expect, paid, requests, run, shows } = rig
      api.before.sendMessage = () => Effect.runPromise(Effect.andThen(sending.open, answered.await))
      yield* run(function* () {
        api.say(ADA, "hi")
        yield* soon(() => expect([paid, requests.length]).toEqual([["ran"], 2]))
        yield* Effect.andThen(answered.open, shows(ADA, "Done"))
      })
    })
  }
  {
    const [a] = gates(1)
    const script = [joined(delta("One"), after(a), ending("One two"))]
    withBot("that the user has deleted gives a new message", { script }, function* ({ api, run, shows }) {
      yield* run(function* () {
        api.say(ADA, "hi")
        yield* shows(ADA, "One …")
        api.messages.pop()
        yield* Effect.andThen(a.open, shows(ADA, "One two"))
      })
    })
  }

  const slowly = (count) => () =>
    Stream.range(1, count).pipe(
      Stream.mapEffect(() => Effect.as(Effect.sleep("1 second"), { kind: "text", delta: "ab " })),
      Stream.concat(ending("Whole"))
    )
  withBot("keeps to a group's rate", { script: slowly(70), speed: 100 }, function* ({ api, expect, run, shows }) {
    api.say(ADA, "@desk_bot hi", { chat: GROUP })
    yield* run(shows(GROUP, "Whole"))
    expect(api.callsTo("editMessageText").length).toBeGreaterThan(2)
  })

  withBot("is not shown with stream off", { script: slowly(5), stream: false }, function* (rig) {
    rig.api.say(ADA, "hi")
    yield* rig.run(rig.shows(ADA, "Whole"))
    rig.expect(rig.api.callsTo("editMessageText")).toEqual([])
  })
})

describe.concurrent("a refusal", () => {
  for (const method of ["getMe", "getUpdates", "sendMessage"])
    withBot(`of ${method} with 429 is waited out`, {}, function* ({ api, expect, run, shows }) {
      api.before[method] = () => api.callsTo(method).length <= 2 && tooMany(9)
      api.say(ADA, "hi")
      yield* run(shows(ADA, "re: hi"))
      const [first, second, third] = api.callsTo(method).map(({ at }) => at)
      expect(Math.min(second - first, third - second)).toBeGreaterThanOrEqual(9_000)
    })

  const [refused] = gates(1)
  const script = () => joined(delta("One"), after(refused), ending("One two"))
  withBot("of a draft with 429 is waited out by the reply", { script }, function* ({ api, expect, run, shows }) {
    api.before.sendMessage = () => refused.openUnsafe() && tooMany(20)
    api.say(ADA, "hi")
    yield* run(shows(ADA, "One two"))
    const [first, second] = api.callsTo("sendMessage").map(({ at }) => at)
    expect(second - first).toBeGreaterThanOrEqual(20_000)
  })

  const unstyled = ({ entities }) =>
    entities.length > 0 && { ok: false, error_code: 400, description: "Bad Request: can't parse entities" }
  const [drafted] = gates(1)
  const bold = () => joined(delta("**One**"), after(drafted), ending("**One** `two`"))
  withBot("of styles gives the same message in plain text", { script: bold }, function* (rig) {
    const { api, expect, logs, run, shows } = rig
    api.before.sendMessage = api.before.editMessageText = unstyled
    api.say(ADA, "hi")
    yield* run(Effect.all([shows(ADA, "One …"), drafted.open, shows(ADA, "One two")]))
    expect(logs).toEqual(["sendMessage", "editMessageText"].map((name) => expect.stringMatching(`${name}.*plain text`)))
  })

  withBot("of a prompt's styles keeps its buttons", { script: [call("pay", { amount: 1 })] }, function* (rig) {
    const { api, expect, run } = rig
    api.before.sendMessage = unstyled
    api.say(ADA, "hi")
    yield* run(soon(() => expect(api.messages[0].reply_markup.inline_keyboard[0]).toHaveLength(2)))
    expect(api.callsTo("sendMessage").map(({ body }) => body.entities.length)).toEqual([1, 0])
  })

  withBot("by a failing server is tried again", {}, function* ({ api, run, shows }) {
    api.before.sendMessage = (_, response) => {
      if (api.callsTo("sendMessage").length < 3) response.writeHead(502).end("<html>Bad Gateway")
    }
    api.say(ADA, "hi")
    yield* run(shows(ADA, "re: hi"))
  })

  withBot("by a user who blocked the bot is logged", {}, function* ({ api, expect, logs, run, shows }) {
    const blocked = { ok: false, error_code: 403, description: "Forbidden: bot was blocked by the user" }
    api.before.sendMessage = ({ chat_id }) => chat_id === ADA && blocked
    for (const user of [ADA, BOB]) api.say(user, "hi")
    yield* run(function* () {
      yield* shows(BOB, "re: hi")
      yield* soon(() => expect(logs.join()).toContain("blocked by the user"))
    })
  })
})

describe.concurrent("any text", () => {
  withBot("can be sent unasked, to a chat or a topic", {}, function* ({ api, expect, run }) {
    yield* run(function* () {
      const { dispatch } = yield* Router
      yield* dispatch({ channel: "telegram", chatId: ADA, content: "News" })
      yield* dispatch({ channel: "telegram", chatId: "-100/7", content: "More" })
      expect((yield* Effect.flip(dispatch({ channel: "telegram", content: "Lost" }))).message).toContain("chatId")
    })
    expect(api.messages).toMatchObject([{ text: "News" }, { text: "More", message_thread_id: 7 }])
  })

  const PIECES = [
    "```",
    "```ts\n",
    "\n```\n",
    "~~~\n",
    "`",
    "**",
    "# ",
    "\n",
    "\r\n",
    "\n\n",
    " ",
    "🙂",
    "👨‍👩‍👧",
    "\ud83d"
  ]
  const MORE = ["<b>", "word", "`a` ", " **b** ", "[x](y)", "\u200b", "\u0301"]
  withBot("is taken by Telegram, and keeps its words", { speed: 1000 }, function* ({ api, expect, run }) {
    let seed = 7
    const below = (count) => (seed = (seed * 48271) % 2147483647) % count
    const piece = () => [...PIECES, ...MORE][below(PIECES.length + MORE.length)].repeat(below(12) ? 1 : below(900))
    const texts = Array.from({ length: 40 }, () => Array.from({ length: 40 }, piece).join(""))
    texts.push("a" + "\u0301".repeat(9000), "```" + "word".repeat(1023) + "\nword\n".repeat(99), "\u200b", "")
    const essence = (text) => text.match(/word|🙂|<b>/gu)?.join("") ?? ""
    yield* run(function* () {
      for (const [index, content] of texts.entries()) {
        yield* Router.use(({ dispatch }) => dispatch({ channel: "telegram", chatId: index + 1, content }))
        const shown = api.inChat(index + 1).map(({ text, entities }) => ({ text, entities }))
        expect(shown).not.toEqual([])
        // The word after a fence is the code's language, which is not shown.
        if (!/(```|~~~)word/.test(content))
          expect(essence(shown.map(({ text }) => text).join(""))).toBe(essence(content))
      }
    })
  })
})

const spans = ({ text, entities }) =>
  entities.map(({ type, offset, length, language }) => [language ?? type, text.slice(offset, offset + length)])

it("styles code, bold text and headings", () => {
  const page = styled("# Plan 🙂\nRun `a **b**` **now**:\n```sh\nls `x`\n```\nDone\n~~~\nopen")
  expect(page.text).toBe("Plan 🙂\nRun a **b** now:\nls `x`\nDone\nopen")
  expect(spans(page)).toEqual([
    ["bold", "Plan 🙂"],
    ["code", "a **b**"],
    ["bold", "now"],
    ["sh", "ls `x`"],
    ["pre", "open"]
  ])
})

it.each(["2**3 + 4**5", "src/**/a and lib/**/b", "f(**a, **b)", "[safe](https://example.com)", "<b>a_b_c", "#1 ` a"])(
  "leaves %j as it is",
  (text) => expect(styled(text)).toEqual({ text, entities: [] })
)

it("keeps long code as code on each page, and cuts between its lines", async () => {
  const lines = Array.from({ length: 900 }, (_, index) => `print(${index})`)
  const pages = await Effect.runPromise(pagesOf(["```py", ...lines, "```"].join("\r\n")))
  expect(pages.map(spans)).toEqual(Array(3).fill([["py", expect.any(String)]]))
  expect(pages.flatMap((page) => spans(page)[0][1].split("\n"))).toEqual(lines)
})
