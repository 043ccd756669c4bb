import { Effect, Latch, Redacted, Stream } from "effect"
import { Plugin } from "effect-capstan"
import { Admission, Router } from "effect-capstan/channel"
import { StoreError, textOf } from "effect-capstan/core"
import { describe } from "vitest"
import { call, reply } from "../../harness.ts"
import { ME, TOKEN } from "./botApi.ts"
import { ADA, BOB, echo, EVE, GROUP, soon, withBot } from "./rig.ts"

const states = Router.use(({ channels }) => Effect.map(channels, (all) => all.map(({ state }) => state)))
const SECRET = TOKEN.split(":")[1]
const stalling = (request) => (textOf(request.messages.at(-1).content) === "stall" ? Stream.never : echo(request))

const beforeStoring = (work) => (store) => ({
  ...store,
  enqueue: (id, item) => Effect.andThen(item.key.startsWith("message:") ? work() : Effect.void, store.enqueue(id, item))
})

describe.concurrent("the token", () => {
  withBot("leaves the channel off when there is none", { token: undefined }, function* ({ api, expect, logs, open }) {
    expect(yield* open({ env: { CAPSTAN_TELEGRAM_TOKEN: " ", TELEGRAM_BOT_TOKEN: TOKEN } })(states)).toEqual(["off"])
    yield* open({ users: [] })(states)
    expect([api.calls, logs]).toEqual([[], [expect.stringContaining("Telegram is off")]])
  })

  withBot("is the variable's, else the config's", {}, function* ({ expect, open }) {
    for (const options of [
      { env: { CAPSTAN_TELEGRAM_TOKEN: `${TOKEN}\r\n` }, token: "1:other" },
      { env: { CAPSTAN_TELEGRAM_TOKEN: "" }, token: TOKEN }
    ])
      expect(yield* open(options)(states)).toEqual(["up"])
  })

  withBot("fails start-up, unquoted, when it or the config is wrong", {}, function* ({ expect, open }) {
    for (const [options, pattern] of [
      [{ token: Redacted.make("1:hunter2") }, /does not know this token/],
      [{ env: { CAPSTAN_TELEGRAM_TOKEN: "hunter2" } }, /CAPSTAN_TELEGRAM_TOKEN is not a bot's/],
      [{ token: Redacted.make(["hunter2"]) }, /token/],
      [{ users: ["@ada"] }, /users/],
      [{ users: [GROUP] }, /goes in groups/],
      [{ groups: [ADA] }, /negative/],
      [{ apiRoot: "localhost:1" }, /http or https/]
    ]) {
      const { message } = yield* Effect.flip(open(options)(states))
      expect(message).toMatch(pattern)
      expect(message).not.toContain("hunter2")
    }
  })

  withBot("is in no log, tape or chat when requests fail", {}, function* ({ api, expect, logs, run, tape }) {
    api.files.set("p", Buffer.from("x"))
    api.before.download = api.before.sendMessage = (_, response) => void response.destroy()
    yield* run(function* () {
      api.say(ADA, "look", { photo: [{ file_id: "p", width: 1 }] })
      api.say(BOB, "hi")
      yield* soon(async () => expect(await Effect.runPromise(tape("telegram:2"))).toContainEqual(failed(expect)))
    })
    expect(logs.join()).toMatch(/did not answer a download/)
    expect(logs.join()).toMatch(/did not answer sendMessage.*<redacted>/)
    expect(JSON.stringify([logs, yield* tape("telegram:2"), api.calls])).not.toContain(SECRET)
  })
})

const failed = (expect) => expect.objectContaining({ kind: "handled", status: "failed" })

describe.concurrent("the allow-list", () => {
  withBot("is closed by default", { users: undefined, groups: undefined }, function* (rig) {
    const { api, expect, logs, run, store, taken } = rig
    yield* run(function* () {
      for (const text of ["hi", "/start", "/cancel"]) api.say(ADA, text)
      api.say(ADA, "see", { photo: [{ file_id: "p", width: 1 }] })
      yield* taken
    })
    expect(new Set(api.calls.map(({ method }) => method))).toEqual(new Set(["getMe", "getUpdates"]))
    expect([yield* store.list("default"), yield* store.inboxes()]).toEqual([[], []])
    expect(logs).toEqual([expect.stringContaining("answers nobody"), expect.stringContaining("user 1 was refused")])
  })

  withBot("needs both the user and the group", {}, function* ({ api, expect, logs, run, store, taken }) {
    yield* run(function* () {
      api.say(EVE, "@desk_bot hi", { chat: GROUP })
      api.say(ADA, "@desk_bot hi", { chat: -5 })
      yield* taken
    })
    expect(yield* store.list("default")).toEqual([])
    expect(logs).toEqual([expect.stringMatching(/add 666 to .*users/), expect.stringMatching(/add -5 to .*groups/)])
  })

  withBot("takes nobody who writes as a chat, whose id many share", {}, function* (rig) {
    const { api, expect, logs, run, store, taken } = rig
    for (const user of [ADA, EVE]) api.say(user, "@desk_bot hi", { chat: GROUP, sender_chat: { id: -7 } })
    yield* run(taken)
    expect(yield* store.list("default")).toEqual([])
    expect(logs).toEqual([expect.stringContaining("sent as a channel or an anonymous admin")])
  })

  withBot("logs 20 refusals of a flood", {}, function* ({ api, expect, logs, run, shows }) {
    yield* run(function* () {
      for (let user = 1000; user < 1300; user++) api.say(user, "spam")
      api.say(ADA, "hi")
      yield* shows(ADA, "re: hi")
    })
    expect(logs).toHaveLength(20)
    expect(logs.at(-1)).toContain("No more refusals")
  })
})

describe.concurrent("a group", () => {
  withBot("brings a warning if the bot is in privacy mode", {}, function* ({ api, expect, logs, open }) {
    api.before.getMe = () => ME
    yield* open({ groups: [] })(states)
    expect(logs).toEqual([])
    yield* open()(states)
    expect(logs).toEqual([expect.stringContaining("/setprivacy")])
  })

  withBot("has answers only for mentions, replies and commands", {}, function* ({ api, expect, run, shows, taken }) {
    const say = (text, more = {}) => api.say(ADA, text, { chat: GROUP, ...more }).message
    yield* run(function* () {
      for (const text of ["hi", "@desk_bot2 hi", "a@desk_bot", "/start@other_bot", "/roll"]) say(text)
      say("in its topic", { reply_to_message: { from: ME, forum_topic_created: { name: "t" } } })
      say("to Bob", { reply_to_message: { from: { id: BOB } } })
      say(undefined, { reply_to_message: { from: ME }, pinned_message: {} })
      const first = say("@DESK_bot, one")
      say("🙂 two @desk_bot")
      say("three", { reply_to_message: { from: ME }, message_thread_id: 9 })
      say("Bot four", { entities: [{ type: "text_mention", offset: 0, length: 3, user: ME }] })
      yield* shows(GROUP, "re: one", "re: 🙂 two @desk_bot", "re: three", "re: Bot four")
      expect(api.messages[0].reply_parameters.message_id).toBe(first.message_id)
      expect(api.messages[2].message_thread_id).toBeUndefined()
      say("/start@desk_bot")
      yield* Effect.andThen(
        taken,
        soon(() => expect(api.texts(GROUP)[4]).toContain("/cancel"))
      )
    })
  })

  withBot("has a session and a thread for each topic", {}, function* ({ api, expect, requests, run, shows, tape }) {
    yield* run(function* () {
      api.say(ADA, "@desk_bot a", { chat: GROUP, message_thread_id: 7, is_topic_message: true })
      yield* shows(GROUP, "re: a")
      api.say(BOB, "@desk_bot b", { chat: GROUP, message_thread_id: 8, is_topic_message: true })
      yield* shows(GROUP, "re: a", "re: b")
    })
    expect(api.messages.map((each) => each.message_thread_id)).toEqual([7, 8])
    expect(requests[1].messages).toHaveLength(1)
    expect((yield* tape("telegram:-100/8"))[0].caller).toEqual({ channel: "telegram", id: BOB })
  })

  const gate = Latch.makeUnsafe()
  const script = (request, index) =>
    index > 0 ? echo(request) : Stream.fromEffect(Effect.as(gate.await, reply([call("echo", { text: "x" })])))
  const plugins = [Plugin.make("steers").admitMessage("all", () => Admission.steer)]
  withBot("lets nobody steer another's turn", { script, plugins }, function* (rig) {
    const { api, expect, requests, run, shows, taken } = rig
    yield* run(function* () {
      api.say(ADA, "@desk_bot go", { chat: GROUP })
      yield* soon(() => expect(requests).toHaveLength(1))
      for (const user of [BOB, ADA]) api.say(user, `@desk_bot from ${user}`, { chat: GROUP })
      yield* Effect.andThen(taken, gate.open)
      yield* shows(GROUP, "re: from 1", "re: from 2")
    })
  })
})

const paragraph = (...text) => ({ type: "paragraph", text })
const rich = (...blocks) => ({ rich_message: { blocks } })

describe.concurrent("a rich message", () => {
  withBot("is read as Markdown", {}, function* ({ api, expect, requests, run }) {
    const cases = [
      [{ type: "heading", size: 2, text: "Plan" }, "## Plan"],
      [paragraph("a ", { type: "bold", text: [{ type: "code", text: "b" }] }, { type: "anchor" }), "a **`b`**"],
      [paragraph({ type: "url", text: "site", url: "https://a.example" }), "[site](https://a.example)"],
      [paragraph({ type: "custom_emoji", alternative_text: "🙂" }, { type: "spoiler", text: "!" }), "🙂!"],
      [{ type: "pre", language: "ts", text: "1\n2" }, "```ts\n1\n2\n```"],
      [{ type: "mathematical_expression", expression: "x^2" }, "$$x^2$$"],
      [{ type: "list", items: [{ label: "1.", has_checkbox: true, blocks: [paragraph("a\nb")] }] }, "1. [ ] a\n  b"],
      [{ type: "table", cells: [[{ text: "a" }, {}]], caption: "Totals" }, "| a |  |\nTotals"],
      [{ type: "blockquote", blocks: [paragraph("said")], credit: "Ada" }, "> said\n> Ada"],
      [{ type: "details", summary: "More", blocks: [{ type: "divider" }] }, "More\n---"],
      [{ type: "buttons", buttons: [{ text: "Go" }] }, "[Go]"],
      [{ type: "video", caption: { text: "Clip", credit: "Bob" } }, "[video, not shown]\nClip\nBob"],
      [{ type: "future" }, "[future, not shown]"]
    ]
    api.say(ADA, undefined, rich(...cases.map(([block]) => block)))
    yield* run(soon(() => expect(requests).toHaveLength(1)))
    expect(requests[0].messages[0].content).toBe(cases.map(([, text]) => text).join("\n\n"))
  })

  withBot("in a group needs a mention or a command", {}, function* ({ api, expect, run, shows }) {
    const say = (...text) => api.say(ADA, undefined, { chat: GROUP, ...rich(paragraph(...text)) })
    yield* run(function* () {
      say({ type: "code", text: "@desk_bot" })
      say({ type: "mention", text: "@Desk_bot" }, ", one")
      say("two ", { type: "text_mention", text: "Bot", user: ME })
      yield* shows(GROUP, "re: one", "re: two Bot")
      say({ type: "bot_command", text: "/start" })
      yield* shows(GROUP, "re: one", "re: two Bot", expect.stringContaining("Hello"))
    })
  })
})

describe.concurrent("a reply", () => {
  const from = { id: BOB, first_name: "Bob" }
  for (const [name, more, quote] of [
    ["a text", { reply_to_message: { from, text: "a\nb" } }, "Bob:\n> a\n> b"],
    ["the bot", { reply_to_message: { from: ME, text: "a" } }, "you:\n> a"],
    ["a part", { reply_to_message: { from, text: "a b" }, quote: { text: "b" } }, "Bob:\n> b"],
    ["a rich message", { reply_to_message: { from, ...rich(paragraph("a")) } }, "Bob:\n> a"],
    ["a photo", { reply_to_message: { from, photo: [], caption: "a" } }, "Bob:\n> [photo, not shown]\n> a"],
    ["another chat", { external_reply: {}, quote: { text: "a" } }, "a message:\n> a"]
  ])
    withBot(`to ${name} quotes it`, {}, function* ({ api, run, shows }) {
      api.say(ADA, "why?", more)
      yield* run(shows(ADA, `re: why?\n\nIn reply to ${quote}`))
    })

  withBot("to a topic's start quotes nothing", {}, function* ({ api, run, shows }) {
    api.say(ADA, "hi", { reply_to_message: { from, forum_topic_created: { name: "t" } } })
    yield* run(shows(ADA, "re: hi"))
  })
})

describe.concurrent("images", () => {
  const photo = (api, ...sizes) =>
    sizes.map((size) => {
      api.files.set(`f${size}`, Buffer.alloc(size, size))
      return { file_id: `f${size}`, width: size, height: size, file_size: size }
    })
  const image = (size, mediaType = "image/jpeg") => ({
    type: "image",
    mediaType,
    data: Buffer.alloc(size, size).toString("base64")
  })

  withBot("come in the largest size that fits", { photoBytes: 50 }, function* ({ api, expect, requests, run, shows }) {
    yield* run(function* () {
      api.say(ADA, "what?", { photo: photo(api, 10, 50, 51) })
      api.say(ADA, undefined, { document: { ...photo(api, 9)[0], mime_type: "image/png" } })
      yield* shows(ADA, "re: what?", "re:")
    })
    expect(requests[0].messages[0].content).toEqual([{ type: "text", text: "what?" }, image(50)])
    expect(requests[1].messages.at(-1).content).toEqual([image(9, "image/png")])
  })

  withBot("are refused with the cause", { photoBytes: 50 }, function* ({ api, expect, requests, run }) {
    const cases = [
      [{ photo: photo(api, 51) }, "limit of 50 bytes"],
      [{ photo: [{ ...photo(api, 200)[0], file_size: undefined }] }, "limit of 50 bytes"],
      [{ photo: [{ file_id: "gone", width: 1 }] }, "invalid file_id"],
      [{ rich_message: { blocks: Array(11).fill({ type: "photo", photo: photo(api, 1) }) } }, "may have 10 images"],
      ...["voice", "dice", "story", "checklist", "paid_media"].map((kind) => [{ [kind]: {} }, "Only text and images"])
    ]
    yield* run(function* () {
      for (const [index, [more, why]] of cases.entries()) {
        api.say(ADA, undefined, more)
        yield* soon(() => expect(api.texts(ADA)[index]).toContain(why))
        yield* Effect.sleep("1 second")
      }
    })
    expect(requests).toEqual([])
  })

  withBot("of a rich message come with its text", {}, function* ({ api, expect, requests, run, shows }) {
    const blocks = [1, 2].map((size) => ({ type: "photo", photo: photo(api, size), caption: { text: `no. ${size}` } }))
    api.say(ADA, undefined, { rich_message: { blocks: [{ type: "collage", blocks }] } })
    const text = "[photo]\nno. 1\n\n[photo]\nno. 2"
    yield* run(shows(ADA, `re: ${text}`))
    expect(requests[0].messages[0].content).toEqual([{ type: "text", text }, image(1), image(2)])
  })

  withBot("that stall hold up only their chat's later messages", { speed: 4 }, function* (rig) {
    const { api, expect, run, shows, taken } = rig
    const arrival = Promise.withResolvers()
    api.before.download = () => arrival.promise
    yield* run(function* () {
      api.say(ADA, "one", { photo: photo(api, 1) })
      api.say(ADA, "two")
      api.say(BOB, "/start")
      yield* shows(BOB, expect.stringContaining("Hello"))
      api.say(BOB, "hi")
      yield* shows(BOB, expect.stringContaining("Hello"), "re: hi")
      expect(api.unconfirmed()).toBe(4)
      arrival.resolve()
      yield* Effect.andThen(shows(ADA, "re: one", "re: two"), taken)
    })
    expect([api.callsTo("download").length, api.texts(BOB).length]).toEqual([1, 2])
  })

  withBot("that stall are dropped by /cancel", { speed: 4 }, function* ({ api, expect, requests, run, shows, taken }) {
    api.before.download = () => new Promise(() => {})
    api.say(ADA, "look", { photo: photo(api, 1) })
    for (const text of ["/cancel", "hi"]) api.say(ADA, text)
    yield* run(Effect.andThen(shows(ADA, "Cancelled.", "re: hi"), taken))
    expect(requests).toHaveLength(1)
  })

  withBot("that are on their way at a stop are taken by the next process", { speed: 4 }, function* (rig) {
    const { api, run, shows, taken } = rig
    api.before.download = () => new Promise(() => {})
    api.say(ADA, "look", { photo: photo(api, 1) })
    api.say(BOB, "hi")
    yield* run(
      Effect.andThen(
        shows(BOB, "re: hi"),
        Router.use(({ drain }) => drain("1 minute"))
      )
    )
    delete api.before.download
    yield* run(Effect.all([shows(ADA, "re: look"), taken, shows(BOB, "re: hi")]))
  })

  withBot("that never finish are given up", { speed: 100 }, function* ({ api, expect, run, shows }) {
    let isCut = false
    api.before.download = (_, response) => void response.on("close", () => (isCut = true)).write("x")
    api.say(ADA, "look", { photo: photo(api, 2) })
    api.say(ADA, "next")
    yield* run(function* () {
      yield* shows(ADA, "That was not taken. Telegram did not deliver an image in 90 seconds.", "re: next")
      yield* soon(() => expect(isCut).toBe(true))
    })
  })

  withBot("of an album have one turn", { speed: 1 }, function* ({ api, expect, requests, run, shows }) {
    yield* run(function* () {
      for (const [size, caption] of [[1, "@desk_bot these"], [2], [3]])
        api.say(ADA, caption, { chat: GROUP, media_group_id: "m", photo: photo(api, size) })
      yield* shows(GROUP, "re: these")
    })
    expect(requests.map(({ messages }) => messages[0].content.slice(1))).toEqual([[1, 2, 3].map((size) => image(size))])
  })
})

describe.concurrent("updates", () => {
  withBot("are confirmed only once they are stored", {}, function* ({ api, expect, requests, run, shows, taken }) {
    const unconfirmed = []
    const full = new StoreError({ reason: "full", message: "The disk is full." })
    const wrap = beforeStoring(() => (unconfirmed.push(api.unconfirmed()) === 2 ? Effect.fail(full) : Effect.void))
    for (const text of ["a", "b"]) api.say(ADA, text)
    api.before.sendMessage = () => Effect.runPromise(Effect.asVoid(taken))
    yield* run(shows(ADA, "re: a", "re: b"), { wrap })
    expect(new Set(unconfirmed)).toEqual(new Set([2]))
    expect(requests).toHaveLength(2)
  })

  withBot("beyond a full queue get a refusal, and other chats go on", { script: stalling }, function* (rig) {
    const { api, expect, run, shows } = rig
    for (const text of ["stall", "waits", "too much"]) api.say(ADA, text)
    api.say(BOB, "hi")
    yield* run(
      function* () {
        yield* shows(ADA, expect.stringMatching(/not taken.*Send the message again later/))
        yield* shows(BOB, "re: hi")
      },
      { limits: { queue: 1 } }
    )
  })

  withBot("that come while the router drains are left for the next", {}, function* ({ api, expect, run, shows }) {
    yield* run(function* () {
      yield* Router.use(({ drain }) => drain("1 second"))
      api.say(ADA, "late")
      yield* soon(() => expect([api.callsTo("getUpdates").length, api.open()]).toEqual([1, 0]))
      yield* Effect.sleep("5 seconds")
    })
    expect([api.unconfirmed(), api.messages]).toEqual([1, []])
    yield* run(shows(ADA, "re: late"))
  })

  const broken = Plugin.make("broken").admitMessage("x", ({ envelope }) => {
    if (envelope.content === "bad") throw new Error("private detail")
  })
  withBot("that a hook fails on do not hold up the rest", { plugins: [broken] }, function* (rig) {
    const { api, expect, logs, run, shows } = rig
    api.say(ADA, "bad")
    api.say(BOB, "good")
    yield* run(function* () {
      yield* shows(ADA, "That was not taken. The details are in the log.")
      yield* shows(BOB, "re: good")
    })
    expect(logs.join()).toContain("private detail")
  })

  withBot("go on after a conflict, whose cause is logged", {}, function* ({ api, expect, logs, run, shows }) {
    api.before.getUpdates = () => (
      delete api.before.getUpdates,
      { ok: false, error_code: 409, description: "Conflict" }
    )
    api.say(ADA, "hi")
    yield* run(shows(ADA, "re: hi"))
    expect(logs).toEqual([expect.stringContaining("Another program is using this bot's token")])
  })
})

describe.concurrent("/cancel", () => {
  const elsewhere = Plugin.make("elsewhere").resolveSession("x", () => "chosen")
  for (const plugins of [[], [elsewhere]])
    withBot(`stops the turn, with ${plugins.length} session hooks`, { script: stalling, plugins }, function* (rig) {
      const { api, expect, requests, run, shows } = rig
      yield* run(function* () {
        api.say(ADA, "stall")
        yield* soon(() => expect(requests).toHaveLength(1))
        api.say(ADA, "/Cancel")
        yield* shows(ADA, "Cancelled.")
        api.say(ADA, "/cancel")
        yield* shows(ADA, "Cancelled.", "There is nothing to cancel.")
      })
    })

  withBot("is confirmed before the next message starts", {}, function* ({ api, expect, run, shows }) {
    const unconfirmed = []
    const wrap = beforeStoring(() => Effect.succeed(unconfirmed.push(api.unconfirmed())))
    for (const text of ["/cancel", "hi"]) api.say(ADA, text)
    yield* run(shows(ADA, "There is nothing to cancel.", "re: hi"), { wrap })
    expect(unconfirmed).toEqual([1])
  })
})
