import { Effect } from "effect"
import { NodeFileSystem } from "@effect/platform-node"
import { symlinkSync, truncateSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { attach } from "../../src/cli/turn/attach.ts"
import { Agent, Capstan } from "../../src/index.ts"
import { Demo } from "../../src/provider/index.ts"
import { SqliteTapeStore } from "../../src/tape/index.ts"
import { expectOneLine, parseLines } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const demo = ["--model", "demo:echo"]
const PNG = Buffer.from("89504e470d0a1a0a00", "hex")
const saidIn = (tape) =>
  tape.flatMap(({ message, source }) => (message?.role === "user" && !source ? [message.content] : []))

describe("--file", () => {
  it("attaches text, an image and a PDF, and titles the session without their contents", async () => {
    const { capstan, tape, workspace } = sandbox({ "work/a.md": "\uFEFFapples\r\n", "work/b": "%PDF-1.7" })
    writeFileSync(join(workspace, "c.txt"), PNG)
    await capstan(["run", ...demo, "--session", "s", "--file", "a.md", "--file", "b", "--file", "c.txt", "Look\nhere"])
    const entries = await tape("s")
    expect(saidIn(entries)[0]).toEqual([
      { type: "text", text: "Look\nhere" },
      { type: "text", text: '\n[Attached file "a.md"]\napples\r\n' },
      { type: "text", text: '\n[Attached file "b"]\n' },
      { type: "file", mediaType: "application/pdf", data: btoa("%PDF-1.7"), name: "b" },
      { type: "text", text: '\n[Attached file "c.txt"]\n' },
      { type: "image", mediaType: "image/png", data: PNG.toString("base64") }
    ])
    expect(entries.filter(({ kind }) => kind === "labelled")).toEqual([])
    const [{ title }] = parseLines((await capstan(["tape", "list", "--json"])).stdout)
    expect(title).toMatch(/^Look here \[a\.md\] \[b\]/)
  })

  it("labels the session for a secret file, even behind a link", async () => {
    const { capstan, tape, workspace } = sandbox({ "work/.env": "A=1" })
    symlinkSync(".env", join(workspace, "notes"))
    await capstan(["run", ...demo, "--session", "s", "--file", "notes", "hi"])
    expect((await tape("s")).filter(({ kind }) => kind === "labelled")).toMatchObject([
      { label: "private", source: ".env" }
    ])
  })

  it.for([
    ["none", "does not exist"],
    ["folder", "is a folder"],
    ["binary", "is not UTF-8 text"],
    ["huge", "the limit for text is 8388608"],
    ["a.capstan-login", "tokens of a login"]
  ])("refuses %s", async ([path, problem]) => {
    const { workspace } = sandbox({
      "work/folder/a": "",
      "work/binary": "\0",
      "work/huge": "",
      "work/a.capstan-login": ""
    })
    truncateSync(join(workspace, "huge"), 9e6)
    const refused = attach(path!, workspace).pipe(Effect.flip, Effect.provide(NodeFileSystem.layer))
    expect((await Effect.runPromise(refused)).message).toContain(problem)
  })
})

describe.concurrent("standard input", () => {
  const inShell = (script) => ({ through: (words) => ["/bin/sh", "-c", script, "sh", ...words] })

  it("is added to the message by a dash", async () => {
    const { cold, tape } = sandbox()
    const { stderr } = await cold(["run", ...demo, "--session", "s", "- review", "-"], { input: "a diff\n" })
    expect([stderr, saidIn(await tape("s"))]).toEqual(["", ["- review\n\na diff"]])
  })

  it("is left unread without one, with a warning only for a pipe", async () => {
    const script = 'echo kept | { "$@"; /bin/cat; }; "$@" </dev/null'
    const { stderr, stdout } = await sandbox().cold(["run", ...demo, "--store", "memory", "-"], inShell(script))
    expect(stdout).toMatch(/You said: "-".*\nkept\n.*You said: "-"/s)
    expect(stderr.match(/NOT READ/g)).toHaveLength(1)
  })
})

it("continues the latest session that run or chat began", async () => {
  const { capstan, cold, home, tape, workspace } = sandbox()
  expectOneLine(await capstan(["run", ...demo, "-c", "hi"]), 1, "nothing to continue")
  expectOneLine(await capstan(["chat", ...demo, "-c", "--session", "s"]), 2, "--continue and --session")
  await capstan(["run", ...demo, "--session", "older", "zero"])
  await cold(["chat", ...demo, "--session", "mine"], { input: "one\n" })
  await capstan(["tape", "archive", "older"])
  await Capstan.processInbound({ session: "theirs", channel: "http", content: "hi" }, { namespace: workspace }).pipe(
    Effect.provide(Capstan.layer({ agents: [Agent.make({ name: "a" })] })),
    Effect.provide([Demo.layer({ script: ["ok"] }), SqliteTapeStore.layer({ filename: join(home, "tapes.db") })]),
    Effect.runPromise
  )
  // The parser would take "no" for the value of the flag.
  await capstan(["run", ...demo, "-c", "no"], { env: { CAPSTAN_SESSION: "older" } })
  await cold(["chat", ...demo, "--continue"], { input: "three\n" })
  expect(saidIn(await tape("mine"))).toEqual(["one", "no", "three"])
})
