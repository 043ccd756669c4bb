import { Effect } from "effect"
import { Plugin, Verdict } from "effect-capstan"
import { describe } from "vitest"
import { call } from "../../harness.ts"
import { ADA, BOB, echo, EVE, GROUP, soon, withBot } from "./rig.ts"

const calling =
  (...calls) =>
  (request) =>
    request.messages.at(-1).role === "user" && !request.messages.at(-1).content.startsWith("other")
      ? calls
      : echo(request)
const pay = (amount) => call("pay", { amount })
const labels = (message) => message.reply_markup.inline_keyboard.flat().map(({ text }) => text)
const codeIn = ({ text, entities: [{ offset, length }] }) => text.slice(offset, offset + length)
const toasts = (api) => api.callsTo("answerCallbackQuery").map(({ body }) => body.text)

/** Says something, and gives a copy of the next message with buttons, as a client would have it. */
const prompted = ({ api, expect }, chat = ADA, count = 1) =>
  Effect.suspend(() => {
    api.say(chat < 0 ? ADA : chat, "@desk_bot go", { chat })
    const prompts = () => api.inChat(chat).filter(({ reply_markup }) => reply_markup)
    return Effect.map(
      soon(() => expect(prompts()).toHaveLength(count)),
      () => structuredClone(prompts())
    )
  })

describe.concurrent("an approval", () => {
  const script = calling(pay(5))
  const far = Plugin.make("far").resolveSession("x", () => "a long name 🙂".repeat(9))
  for (const [where, plugins] of Object.entries({ "the chat's session": [], "a session with a long name": [far] }))
    withBot(`is given once, after a restart, in ${where}`, { script, plugins }, function* (rig) {
      const { api, expect, open, paid, run, shows, taken } = rig
      const [prompt] = yield* open()(Effect.tap(prompted(rig), Effect.sleep("5 seconds")))
      expect([prompt.text, labels(prompt), paid]).toEqual(['Run pay?\nSure?\n{"amount":5}', ["Approve", "Deny"], []])
      yield* run(function* () {
        api.push(api.press(ADA, prompt, "Approve"))
        yield* Effect.andThen(taken, shows(ADA, prompt.text, "re: paid 5"))
        yield* soon(() => expect(labels(api.messages[0])).toEqual(["Approved by User1"]))
      })
      expect(paid).toEqual([5])
    })

  withBot("is not a stranger's to give, and records who did", { script }, function* (rig) {
    const { api, expect, paid, run, shows, tape } = rig
    yield* run(function* () {
      const [prompt] = yield* prompted(rig, GROUP)
      api.press(EVE, prompt, "Approve")
      yield* soon(() => expect(toasts(api)).toEqual(["You are not allowed to answer this."]))
      api.press(BOB, prompt, "Deny")
      yield* shows(GROUP, prompt.text, "re: A person denied this.")
      api.press(ADA, prompt, "Approve")
      yield* soon(() => expect(toasts(api).at(-1)).toContain("no longer waiting"))
    })
    const answers = (yield* tape("telegram:-100")).filter(({ kind }) => kind === "approval_answered")
    expect([answers, paid]).toMatchObject([[{ approved: false, by: { id: BOB } }], []])
  })

  withBot("is not given from another chat, or by a reply", { script }, function* (rig) {
    const { api, expect, paid, run } = rig
    yield* run(function* () {
      const [[adas], [bobs]] = [yield* prompted(rig, ADA), yield* prompted(rig, BOB)]
      const data = adas.reply_markup.inline_keyboard[0][0].callback_data
      api.press(BOB, bobs, "", data)
      api.press(BOB, { ...bobs, from: { id: 9 }, reply_markup: adas.reply_markup }, "Approve")
      api.press(BOB, { chat: bobs.chat, message_id: 1, date: 0 }, "", data)
      yield* soon(() => expect(toasts(api)).toEqual(Array(3).fill(expect.stringContaining("no longer waiting"))))
      api.say(ADA, "other", { reply_to_message: adas })
      yield* rig.shows(ADA, adas.text, expect.stringMatching(/^re: other\n\nIn reply to you:\n> Run pay/))
      api.press(ADA, adas, "Approve")
      yield* soon(() => expect(labels(api.inChat(ADA)[0])).toEqual(["No longer waiting"]))
    })
    expect(paid).toEqual([])
  })

  withBot("of one call does not ask again about another", { script: calling(pay(1), pay(2)) }, function* (rig) {
    const { api, expect, paid, run, shows } = rig
    yield* run(function* () {
      const [first, second] = yield* prompted(rig, ADA, 2)
      api.press(ADA, first, "Approve")
      yield* Effect.andThen(
        soon(() => expect(paid).toEqual([1])),
        Effect.sleep("5 seconds")
      )
      api.press(ADA, second, "Approve")
      yield* shows(ADA, first.text, second.text, "re: paid 2")
    })
  })

  const plugins = [Plugin.make("all").guard("all", ({ name }) => (name === "echo" ? Verdict.ask("Hm") : Verdict.allow))]
  const text = "``` \u202e\u200b\u00a0🙂\ud83d" + " ".repeat(7000) + "rm"
  withBot("shows the exact call, however long", { script: calling(call("echo", { text })), plugins }, function* (rig) {
    yield* rig.open()(prompted(rig))
    const shown = rig.api.messages.map(codeIn).join("")
    rig.expect(JSON.parse(shown)).toEqual({ text })
    rig.expect(shown).toContain("\\u202e\\u200b\\u00a0🙂")
    rig.expect(rig.api.messages.map((each) => "reply_markup" in each)).toEqual([false, false, true])
  })

  const huge = calling(call("echo", { text: "x".repeat(30_000) }))
  withBot("is not offered for a call that is too long to show", { script: huge, plugins }, function* (rig) {
    const [prompt] = yield* rig.open()(prompted(rig))
    rig.expect([labels(prompt), prompt.text]).toEqual([["Deny"], rig.expect.stringContaining("too long to show")])
  })
})

describe.concurrent("a question", () => {
  const script = calling(call("user.ask", { question: "Which?", choices: ["Red", "Blue"] }))
  const answers = {
    "a rich reply": [
      (api, prompt) =>
        api.say(ADA, undefined, {
          reply_to_message: prompt,
          rich_message: { blocks: [{ type: "paragraph", text: "Green" }] }
        }),
      "re: Green"
    ],
    "a reply": [(api, prompt) => api.say(ADA, "Green", { reply_to_message: prompt }), "re: Green"],
    "a choice": [(api, prompt) => api.press(ADA, prompt, "Blue"), "re: Blue"],
    "a skip": [(api, prompt) => api.press(ADA, prompt, "Skip"), "re: A person denied this."]
  }
  for (const [name, [answer, result]] of Object.entries(answers))
    withBot(`takes ${name} once, after a restart`, { script }, function* (rig) {
      const { api, expect, open, requests, run, shows, taken } = rig
      const [prompt] = yield* open()(Effect.tap(prompted(rig), Effect.sleep("5 seconds")))
      expect(labels(prompt)).toEqual(["Red", "Blue", "Skip"])
      yield* run(function* () {
        const update = answer(api, prompt)
        yield* shows(ADA, "Which?\n\nReply to this message to answer.", result)
        api.push(update)
        yield* Effect.andThen(taken, Effect.sleep("5 seconds"))
      })
      expect(requests).toHaveLength(2)
    })

  const long = calling(call("user.ask", { question: "Which?", choices: ["x".repeat(99), ""] }))
  withBot("lists the choices that fit no button", { script: long }, function* (rig) {
    const [prompt] = yield* rig.open()(prompted(rig))
    rig.expect([labels(prompt), prompt.text]).toEqual([["Skip"], rig.expect.stringContaining(`• ${"x".repeat(99)}`)])
  })
})
