import { existsSync, readFileSync, statSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it, vi } from "vitest"
import { checkout } from "../../package/workspace.ts"
import { chunk, sse, streaming } from "../../provider/loopback.ts"
import { openai, runOn, sandbox, withServer } from "../capstan.ts"
import { plugin } from "../pluginFiles.ts"
import { atRest, openChat, program } from "./tmux.ts"

const on = (server) => [...runOn(server).slice(1), "--session", "s"]
const demo = ["--model", "demo:x"]

const text = (content) => sse(chunk({ content }))
const end = sse(chunk({}, "stop"), { choices: [], usage: { prompt_tokens: 1200, completion_tokens: 34 } }, "[DONE]")

/** A reply that starts, and goes on only when the test says. */
const held = (start) => {
  const { promise: response, resolve } = Promise.withResolvers()
  return {
    step: (given) => (streaming(given).write(text(start)), resolve(given)),
    finish: async (rest) => (await response).end(rest),
    closed: response.then((given) => new Promise((done) => given.on("close", done)))
  }
}

const lastSaid = ({ body }) => body.messages.findLast(({ role }) => role === "user").content

describe.skipIf(!program).concurrent("in the tmux that CAPSTAN_TEST_TMUX names", { timeout: 120_000 }, () => {
  it("streams Markdown under a spinner, wraps it anew on a resize, and counts the tokens", (test) => {
    const reply = held("# Plan\n\n- **one** two three four five six seven eight nine ten")
    return withServer([reply.step], async (server) => {
      const chat = await openChat(test, sandbox(), on(server))
      await chat.say("go", /• one two .* ten\n\n[⠋-⠿] Writing · \d+ s · Esc interrupts/)
      await chat.tmux("resize-window", "-x", "30", "-y", "24")
      await chat.sees("• one two three four five six\n  seven eight nine ten")
      await reply.finish(text("\n\n| a | b |\n|---|--:|\n| x | 10 |") + end)
      const shown = await chat.sees(/1,200\stokens\sin\s·\s34\sout\n\n›\nopenai:m · s · 1% context$/)
      expect(shown.slice(shown.indexOf("› go")).split("\n").slice(0, 11)).toEqual([
        ...["› go", "", "# Plan", ""],
        ...["• one two three four five six", "  seven eight nine ten", ""],
        ...["a   b", "─  ──", "x  10", ""]
      ])
      expect(await chat.screen("-e")).toMatch(/[[;]1mone/)
    })
  })

  it("asks with the diff or the command, times each call, and tells the model why not", (test) => {
    const script = [
      openai.calls("fs_edit", { path: "a.txt", oldText: "two", newText: "deux" }),
      openai.calls("shell_run", { command: "touch made" }),
      openai.says("Understood.")
    ]
    return withServer(script, async (server) => {
      const user = sandbox({ "work/a.txt": "one\ntwo\n" })
      const file = () => readFileSync(join(user.workspace, "a.txt"), "utf8")
      const chat = await openChat(test, user, on(server))
      await chat.say("go", "┃ ± a.txt\n┃ @@ -1,2 +1,2 @@\n┃   one\n┃ - two\n┃ + deux\n\nAllow it? [y/n]")
      expect(file()).toBe("one\ntwo\n")
      await chat.say("y", "┃ $ touch made\n\nAllow it? [y/n]")
      const shown = await chat.say("not now", atRest("Understood."))
      expect(shown).toMatch(/✓ fs\.edit a\.txt {2}[\d.]+ m?s\n/)
      expect(shown).toContain("┃ Denied: not now\n\n✗ shell.run touch made  denied\n")
      expect([file(), existsSync(join(user.workspace, "made"))]).toEqual(["one\ndeux\n", false])
      expect(server.requests[2].body.messages.at(-1).content).toContain("not now")
    })
  })

  it("steers the running turn with what is typed, and keeps a draft from a question", (test) => {
    const reply = held("Looking.")
    return withServer([reply.step, openai.says("Steered.")], async (server) => {
      const user = sandbox()
      const chat = await openChat(test, user, on(server))
      await chat.say("go", "Looking.")
      await chat.say("in French", "↳ in French")
      await chat.type("y")
      await chat.sees("› y")
      await reply.finish(openai.calls("fs_write", { path: "new.txt", content: "hi\n" }))
      await chat.sees(/┃ A new file\.\n.*\n┃ \+ hi\n\nAllow it\? \[y\/n\]\n/)
      await chat.say("n", /denied\n\n› in French\n\nSteered\.\n\n.*\n\n› y\n/)
      expect(lastSaid(server.requests[1])).toBe("in French")
      expect((await user.tape("s")).filter(({ kind }) => kind === "turn_started")).toHaveLength(1)
    })
  })

  it("cancels the turn on Ctrl-C, goes on, and leaves on a second", (test) => {
    const [first, third] = [held("Half of"), held("Half again")]
    return withServer([first.step, openai.says("Whole."), third.step], async (server) => {
      const chat = await openChat(test, sandbox(), on(server))
      await chat.say("go", "Half of")
      await chat.say("unheard", "↳ unheard")
      await chat.press("C-c")
      await first.closed
      await chat.sees(/Half of\n\nCancelled after .* · reply interrupted\n\n› unheard\nCtrl-C again leaves$/)
      await chat.say("", atRest("Whole."))
      expect(lastSaid(server.requests[1])).toBe("unheard")
      expect(server.requests[1].body.messages).toContainEqual({ role: "assistant", content: "Half of" })
      await chat.say("more", "Half again")
      await chat.press("C-c", "C-c")
      await chat.sees(/Cancelled after .*\n\nContinue with --session s\nstatus 130 icanon$/)
    })
  })

  it("takes several lines, typed or pasted, and has them in the next chat's history", async (test) => {
    const user = sandbox()
    const chat = await openChat(test, user, [...demo, "--session", "s"])
    await chat.type("one")
    await chat.press("M-Enter", "t", "w", "o", "\\", "Enter", "3", "C-j")
    await chat.tmux("set-buffer", "four\n/exit")
    await chat.tmux("paste-buffer", "-p")
    const draft = "› one\n  two\n  3\n  four\n  /exit\ndemo:x"
    await chat.sees(draft)
    await chat.say("", atRest('You said: "one\ntwo\n3\nfour\n/exit".*'))
    await chat.press("C-d")
    await chat.sees(/status 0 icanon$/)
    expect(statSync(join(user.home, "history.jsonl")).mode & 0o777).toBe(0o600)

    const next = await openChat(test, user, demo)
    await next.press("Up")
    await next.sees(draft)
  })

  it("has slash commands, its plugins' among them", (test) =>
    withServer([text("Reply.") + end], async (server) => {
      const offers = (name, id) =>
        plugin(name, `.modelOptions("m", () => ({ models: [{ id: "${id}", name: "By ${name}" }] }))`)
      const user = sandbox({ "home/plugins/a.mjs": offers("a", "big"), "home/plugins/b.mjs": offers("b", "demo:x") })
      const asked = () => server.requests.filter(({ body }) => body)
      const review = ["--plugin", join(checkout, "examples/plugins/review.ts")]
      const chat = await openChat(test, user, [...on(server), ...review])
      await chat.say("/help", /\/compact +Have the model[^]*\/review +Have a file reviewed[^]*Ctrl-C +Cancel/)
      await chat.say("/model", "   1  openai:big  By a\n   2  demo:x      By b\n*  3  openai:m\n")
      await chat.say("/model 1", "The next turn uses openai:big.")
      await chat.say("/rev\ta.ts", atRest("Reply."))
      expect([asked()[0].body.model, lastSaid(asked()[0])]).toEqual([
        "big",
        "Review a.ts. List its bugs, the worst first, and change nothing."
      ])
      await chat.say("/fork copy", /── copy ──\n\n› Review a\.ts.*\n\nReply\.\n\n›\nopenai:big · copy · 1% context.*$/)
      await chat.say("/compact", "A summary now stands")
      await chat.say("/handoff Only this", "from your note")
      await chat.say("next", atRest("› next\n\nReply."))
      expect(JSON.stringify(asked()[2].body.messages)).toContain("Only this")
      expect(JSON.stringify(asked()[2].body.messages)).not.toContain("Review a.ts")
      await chat.say("/sessions", /\* {2}1 {2}copy {2}.*Review a\.ts.*\n(.*\n)? {3}2 {2}s /)
      await chat.say("/sessions 2", /openai:big · s · 1% context.*$/)
      await chat.say("/modle", 'There is no command /modle. Did you mean "/model"?')
      await chat.say("/exit", /status 0 icanon$/)
      const anchors = async (session) => (await user.tape(session)).filter(({ kind }) => kind === "anchor")
      expect(await Promise.all(["copy", "s"].map(anchors))).toMatchObject([
        [{ name: "compaction" }, { name: "handoff" }],
        []
      ])
    }))

  it("writes no colour with NO_COLOR, no control character of a model or a tool, and a failure once", (test) => {
    const nasty = "\x1b]0;title\x07\x1b[31m\x9b2J\b"
    const script = [
      openai.calls("fs_read", { path: nasty }),
      openai.calls("shell_run", { command: `cat nasty # ${nasty}` }),
      openai.says(`**Bold** ${nasty}`),
      (response) => response.writeHead(400).end(JSON.stringify({ error: { message: `Refused ${nasty}` } }))
    ]
    return withServer(script, async (server) => {
      const user = sandbox({ "work/nasty": `from the tool ${nasty}` })
      const chat = await openChat(test, user, [...on(server), "--store", "memory"], { env: { NO_COLOR: "1" } })
      await chat.say("go", "Allow it?")
      const shown = await chat.say("y", atRest("\\*\\*Bold\\*\\* \\\\u001b]0;title\\\\u0007.*"))
      expect(shown).toContain("from the tool")
      await chat.say("again", "HTTP 400")
      expect((await chat.say("/exit", "status 0")).match(/HTTP 400/g)).toHaveLength(1)
      await vi.waitFor(() => expect(chat.written()).toContain("status 0"), 40_000)
      // What is left moves the cursor, erases, or sets a mode.
      const own = /\p{Cc}\[(\d*[ABCGJK]|\?(25|2004|2026)[hl])|[\r\n]/gu
      expect(
        chat
          .written()
          .replace(own, "")
          .match(/\p{Cc}.{0,9}/gu)
      ).toBeNull()
      expect(existsSync(join(user.home, "history.jsonl"))).toBe(false)
    })
  })

  it("keeps out of another chat's turn, and offers it once that chat's terminal is closed", (test) => {
    const reply = held("Half of")
    return withServer([reply.step, openai.says("Carried on.")], async (server) => {
      const user = sandbox()
      await user.capstan(["run", ...demo, "--session", "s", "before"])
      const [first, second] = await Promise.all([1, 2].map(() => openChat(test, user, on(server))))
      await first.say("go", "Half of")
      await second.say("me too", /Not sent: session "s" has another process's turn/)
      await first.close()
      await reply.closed
      await second.say("/sessions s", /left 1 message unanswered:\n↳ go\n\nCarry on\? \[y\/n\]/)
      await second.say("y", atRest("Carried on."))
      expect(server.requests.map(lastSaid)).toEqual(["go", "go"])
    })
  })

  it("asks about a call that capstan run left waiting", (test) =>
    withServer([openai.calls("shell_run", { command: "touch made" }), openai.says("Made.")], async (server) => {
      const user = sandbox()
      expect((await user.capstan(["run", ...on(server), "go"])).status).toBe(3)
      const chat = await openChat(test, user, on(server))
      await chat.sees("┃ $ touch made\n\nAllow it? [y/n]")
      await chat.say("y", atRest("Made."))
      expect(existsSync(join(user.workspace, "made"))).toBe(true)
    }))

  it("runs a skill as a command, and keeps its instructions off the screen", (test) =>
    withServer([openai.says("Shipped.")], async (server) => {
      const user = sandbox({ ".claude/skills/ship/SKILL.md": "---\ndescription: Ships.\n---\nTag $ARGUMENTS." })
      const chat = await openChat(test, user, on(server))
      await chat.say("/skills", "/ship (shared): Ships.")
      expect(await chat.say("/ship v1", "Shipped.")).toContain("› /ship v1\n\nShipped.")
      expect(lastSaid(server.requests[0])).toContain("Tag v1.")
    }))
})
