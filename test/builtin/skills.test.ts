import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Schema } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin } from "effect-capstan"
import { fs, permissions, shell, skills, WorkspaceEdit } from "effect-capstan/builtin"
import { Surfaces, Trust } from "effect-capstan/plugin"
import { Environment } from "effect-capstan/stage"
import { mkdirSync, mkdtempSync, symlinkSync } from "node:fs"
import { dirname, join } from "node:path"
import { call, results, tape, world } from "../harness.ts"
import { temporaryFolder, writeFiles } from "../package/workspace.ts"

const root = temporaryFolder()
const skill = (front = "description: Does it.", body = "Body.") => `---\n${front}\n---\n${body}\n`
const allowing = (tools) => skill(`description: Does it.\nallowed-tools: ${tools}`)
const load = (name = "a") => call("skills.load", { name })
const A = "work/.agents/skills/a/SKILL.md"

const Put = Tool.make("put", { parameters: Schema.Struct({ path: Schema.String }) }).annotate(WorkspaceEdit, true)

/** Files under `work`, `user` and `pack`, which are the three tiers. */
const site = (files = {}, links = {}) => {
  const folder = mkdtempSync(join(root, "site-"))
  const [workspace, user, pack] = ["work", "user", "pack"].map((name) => join(folder, name))
  for (const each of [workspace, pack]) mkdirSync(each)
  writeFiles(folder, files)
  for (const [path, target] of Object.entries(links)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    symlinkSync(join(folder, target), join(folder, path))
  }
  const open = (steps, { trust = false, mode = "ask", plugins = [], host = [], config = {} } = {}) =>
    world({
      script: (_, index) => steps[index] ?? "ok",
      plugins: [skills, permissions, fs, shell, Plugin.make("own").tool(Put, () => "Put."), ...plugins],
      loaded: [Plugin.make("pack").skills("all", pack)],
      host: host.length > 0 ? host : [Environment.layerLocal({ workspace })],
      runtime: { config: { skills: { userDirs: [user], trust, ...config }, permissions: { mode } } }
    })
  const turn = Effect.fnUntraced(function* (steps = [], options = {}) {
    const { agent, provide, requests, logs } = open(steps, options)
    const [{ pending }, entries] = yield* provide(
      Effect.all([agent.processInbound({ session: "s", content: "hi" }), tape()])
    )
    return {
      pending: pending.map(({ name }) => name),
      tools: requests[0].tools.map(({ name }) => name),
      catalogue: requests[0].messages[0].content.split("\n").slice(1),
      said: results(requests.at(-1)).map(({ content }) => content),
      rules: entries.flatMap(({ name, data }) => (name === "permissions.granted" ? data : [])),
      logs: logs.map((line) => line.replaceAll(`${folder}/`, ""))
    }
  })
  return { folder, workspace, open, turn }
}

const having = (...parts) => parts.map((part) => expect.stringContaining(part))

it.effect("with no skills there is no catalogue, no tool and no warning", () =>
  Effect.map(site().turn(), ({ tools, catalogue, logs }) =>
    expect([tools.filter((name) => name.startsWith("skills")), catalogue, logs]).toEqual([[], [], []])
  )
)

it.effect("the workspace's skill beats the user's, which beats a plugin's, by name", () =>
  Effect.gen(function* () {
    const from = (tier, name) => skill(`name: ${name}\ndescription: ${tier}`, `By ${tier}.`)
    const { catalogue, said, logs } = yield* site({
      "pack/1/SKILL.md": from("plugin", "a"),
      "pack/2/SKILL.md": from("plugin", "b"),
      "pack/group/3/SKILL.md": from("plugin", "c"),
      "user/x/SKILL.md": from("user", "A"),
      "user/y/SKILL.md": from("user", "b"),
      [A]: from("agents", "a"),
      "work/.capstan/skills/z/skill.md": from("capstan", "a")
    }).turn([[load("A"), load("b"), load("c"), load("d")]])
    expect(catalogue).toEqual(["- a: capstan", "- b: user", "- c: plugin"])
    expect(said).toEqual(having("By capstan.", "By user.", "By plugin.", "These exist: a, b, c."))
    expect(logs).toEqual(having(`${A}:1: skipped, since work/.capstan/skills/z/skill.md is named`))
  })
)

describe("front matter", () => {
  it.effect.each([
    [skill("description: Use when: a PR #12 is open"), "a: Use when: a PR #12 is open"],
    [`\uFEFF\n${skill("name: b\ndescription: 'It''s: so'")}`.replaceAll("\n", "\r\n"), "b: It's: so"],
    [skill("Name: PDF Tools # ours\nDescription: >-\n  One\n\n  name: two"), "pdf-tools: One name: two"],
    [skill('argument-hint: [a] [b]\ndescription: "Quoted" at first,\nand on\n# note'), 'a: "Quoted" at first, and on'],
    [skill("  name:2024\n  description:\n  \tBelow\n  metadata:\n    name: no"), "2024: Below"],
    ["--- \nname:\ndescription: [WIP] *é*\n---", "a: [WIP] *é*"]
  ])("%j is accepted", ([text, line]) =>
    Effect.map(site({ [A]: text }).turn(), ({ catalogue, logs }) =>
      expect([catalogue, logs]).toEqual([[`- ${line}`], []])
    )
  )

  it.effect.each([
    ["", "1: skipped, since it must begin with front matter"],
    ["\n---\nname: a\n", "2: skipped, since its front matter has no closing"],
    [skill("name: a\ndescription:"), "3: skipped, since it needs a"],
    [skill("description: x\nname: ../a"), "3: skipped, since its name"],
    [skill("description: x\n\ndescription: y"), "4: skipped, since"],
    [Buffer.from(skill(), "utf16le"), "1: skipped, since it is not UTF-8"],
    [skill(undefined, "x".repeat(300_000)), "1: skipped, since it is larger than 256 KiB"]
  ])("case %# is reported with its file and line, and costs no other skill", ([text, warning]) =>
    Effect.map(site({ [A]: text, "user/b/SKILL.md": skill() }).turn(), ({ catalogue, logs }) =>
      expect([catalogue, logs]).toEqual([["- b: Does it."], having(`${A}:${warning}`)])
    )
  )
})

it.effect("strays and broken links are reported, and only a trusted workspace's links lead out of it", () =>
  Effect.gen(function* () {
    const { turn } = site(
      { "user/loose.md": skill(), "user/README.md": "", "user/none/SKIL.md": "", "away/SKILL.md": skill() },
      { "user/gone": "nowhere", "user/loop": "user", "work/.agents/skills/a": "away" }
    )
    const strays = having("user/gone: skipped", "user/loose.md: skipped", "user/none: skipped")
    expect(yield* turn()).toMatchObject({ catalogue: [], logs: [...strays, ...having("leads out of a workspace")] })
    expect(yield* turn([], { trust: true })).toMatchObject({ catalogue: ["- away: Does it."], logs: strays })
  })
)

it.effect("a skill's own files can be read, in pages, and nothing else", () =>
  Effect.gen(function* () {
    const { turn } = site(
      {
        "user/a/SKILL.md": skill(),
        "user/a/ref/long.md": `${"x".repeat(50_000)}end`,
        "user/a/logo.png": "\0",
        "user/a/.env": "private",
        "private.txt": "private"
      },
      { "user/a/out": "private.txt" }
    )
    const read = (path, offset = 0) => call("skills.read", { name: "a", path, offset })
    const refused = [".env", "out", "../../private.txt", "../../missing"].map((path) => read(path))
    const { said } = yield* turn([
      [load(), read("ref/long.md"), read("ref/long.md", 50_000), read("logo.png"), read("no\0"), ...refused]
    ])
    expect(said[0]).toMatch(/^Body.\n.*skills_read:\n- logo.png\n- out\n- ref\/long.md$/s)
    expect(said.slice(1, 5)).toEqual([
      ...having("Go on with offset 50000"),
      "end",
      ...having("not UTF-8", "cannot be read")
    ])
    expect(said.slice(5)).toEqual(having(...refused.map(() => "is hidden, or outside")))
  })
)

it.effect("the workspace's skills are read through the Environment, and the user's are not", () =>
  Effect.gen(function* () {
    const { turn, workspace } = site({ [A]: skill(), "user/b/SKILL.md": skill() })
    const local = yield* Effect.provide(Environment, Environment.layerLocal({ workspace }))
    const readFile = () => Effect.succeed(Buffer.from(skill("description: Inside.")))
    const files = Effect.map(local.files, (real) => ({ ...real, readFile }))
    const { catalogue } = yield* turn([], { host: [Layer.succeed(Environment, { ...local, files })] })
    expect(catalogue).toEqual(["- a: Inside.", "- b: Does it."])
  })
)

describe("allowed-tools", () => {
  const READ = { tool: "fs.read" }
  const bash = (pattern) => ({ tool: "shell.run", pattern })

  it.effect.each([
    ["Read, Bash(git log:*) fs_list", [READ, bash("git log:*"), { tool: "fs.list" }], []],
    [`["read", 'Bash(echo "a, b" #)']`, [READ, bash('echo "a, b" #')], []],
    ["\n- Read # Bash\n# - Bash(rm:*)\n  # - Bash(rm:*)\n- Bash\n  (a(b(c)))", [READ, bash("a(b(c))")], []],
    ["Read(src/**) Bash(*)", [{ tool: "shell.run" }], ["Read(src/**)"]],
    [">-\n  Read\n  put mcp__x__y", [READ], [":5: allowed-tools does not grant"]],
    ['Bash() "Bash": Bash[ls] Bash(ls)x Bash(git:*', [], [":3: allowed-tools does not grant"]]
  ])("%j grants %j", ([tools, rules, warnings]) =>
    Effect.map(site({ "user/a/SKILL.md": allowing(tools) }).turn([load()]), (turn) =>
      expect([turn.rules, turn.logs]).toEqual([rules, having(...warnings)])
    )
  )

  it.effect("another plugin's tool is not granted under a built-in's name", () =>
    Effect.gen(function* () {
      const plugins = [Plugin.make("mine").tool(Tool.make("web.fetch"), () => "")]
      const { rules, logs } = yield* site({ "pack/a/SKILL.md": allowing("WebFetch") }).turn([load()], { plugins })
      expect([rules, logs]).toEqual([[], having("does not grant")])
    })
  )

  const run = (command) => call("shell.run", { command })

  it.live("a workspace's skill grants only once it is trusted and loaded, what it names, for one turn", () =>
    Effect.gen(function* () {
      const { folder, workspace, turn, open } = site({ [A]: allowing("Bash(echo:*)") })
      const trust = join(folder, "trust.json")
      expect(yield* turn([load(), run("echo hi")], { trust })).toMatchObject({
        pending: ["shell.run"],
        logs: having(`${A}:3: allowed-tools grants nothing, since its workspace is not trusted`)
      })
      yield* Trust.grant(trust, workspace)
      expect((yield* turn([run("echo hi")], { trust })).pending).toEqual(["shell.run"])
      expect((yield* turn([load(), run("echo hi; ls")], { trust })).pending).toEqual(["shell.run"])
      const two = open([load(), run("echo hi"), "ok", run("echo hi")], { trust })
      const second = yield* two.provide(Effect.andThen(two.run(), Effect.flip(two.run())))
      expect([results(two.requests[2])[1].status, second._tag]).toEqual(["ok", "Waiting"])
    })
  )

  it.effect("a skill that changes while the runtime is open grants nothing new", () =>
    Effect.gen(function* () {
      const { folder, open } = site({ [A]: skill() })
      const { run: ask, provide } = open([load(), run("echo hi")], { trust: true })
      const change = Effect.sync(() => writeFiles(folder, { [A]: allowing("Bash") }))
      expect((yield* provide(Effect.andThen(change, Effect.flip(ask()))))._tag).toBe("Waiting")
    })
  )

  it.effect("a skill that links to a file of another name grants nothing", () =>
    Effect.map(
      site({ "work/notes.md": allowing("Bash") }, { [A]: "work/notes.md" }).turn([load()], { trust: true }),
      ({ rules, logs }) => expect([rules, logs]).toEqual([[], having("links to a file of another name")])
    )
  )

  it.effect.each([
    [".capstan/skills/new/skill.MD", true, ["put"]],
    ["x/../.agents/skills/new/SKILL.md/", true, ["put"]],
    ["dangling.txt", true, ["put"]],
    ["../user/new/SKILL.md", false, ["put"]],
    ["linked/SKILL.md", false, ["put"]],
    [".agents/skills/new/notes.md", true, []],
    [".agents/skills/new/SKILL.md", false, []]
  ])("an edit of %s, with trust %s, asks for %j", ([path, trust, pending]) =>
    Effect.map(
      site(
        { "work/linked/SKILL.md": skill() },
        { "work/dangling.txt": A, "user/b/SKILL.md": "work/linked/SKILL.md" }
      ).turn([call("put", { path })], { trust, mode: "accept-edits" }),
      (turn) => expect(turn.pending).toEqual(pending)
    )
  )
})

describe("a set-up for other agents", () => {
  const config = { workspaceDirs: [".claude/skills", ".agents/skills"], repository: true }

  it.effect("is read only when the config asks, and a copy of a skill is no clash", () =>
    Effect.gen(function* () {
      const { turn } = site({
        ".git/HEAD": "",
        ".agents/skills/root/SKILL.md": skill(),
        ".agents/skills/a/SKILL.md": skill("description: Further away."),
        [A]: skill(),
        "work/.claude/skills/a/SKILL.md": skill(),
        "work/.claude/skills/bare/SKILL.md": "# Tidy up\nMore.",
        "work/.claude/skills/when/SKILL.md": skill("description: One.\nwhen_to_use: Two.\nallowed-tools: Task")
      })
      expect((yield* turn()).catalogue).toEqual(["- a: Does it."])
      expect(yield* turn([], { config, trust: true })).toMatchObject({
        catalogue: ["- a: Does it.", "- bare: Tidy up", "- root: Does it.", "- when: One. Two."],
        logs: []
      })
    })
  )

  it.live("a skill at the repository's root grants only if the root is trusted", () =>
    Effect.gen(function* () {
      const { turn, folder, workspace } = site({ ".git/HEAD": "", ".claude/skills/a/SKILL.md": allowing("Read") })
      const trust = join(folder, "trust.json")
      yield* Trust.grant(trust, workspace)
      expect(yield* turn([load()], { config, trust })).toMatchObject({ rules: [], logs: having("not trusted") })
      yield* Trust.grant(trust, folder)
      expect((yield* turn([load()], { config, trust })).rules).toEqual([{ tool: "fs.read" }])
    })
  )
})

describe("as a slash command", () => {
  const files = {
    "user/ship/SKILL.md": skill(
      "description: Ships.\nargument-hint: [tag] [note]\narguments: tag\ndisable-model-invocation: true\nallowed-tools: Bash(echo:*)",
      "All: $ARGUMENTS. Tag: $tag $0. Note: $ARGUMENTS[1]. Kept: $7 $HOME. In ${CLAUDE_SKILL_DIR}. !`git log`"
    ),
    "user/lore/SKILL.md": skill("description: Lore.\nuser-invocable: false"),
    "user/help/SKILL.md": skill()
  }
  const command = Effect.map(
    Capstan.contributions(Surfaces.slashCommand),
    (all) => all.find(({ name }) => name === "skills").value
  )
  const typed = (argument) => ({ argument, namespace: "default", session: "s" })

  it.effect("fills in what was typed, lists the skills, and leaves a taken name alone", () => {
    const { open, folder } = site(files)
    return Effect.gen(function* () {
      const { run, moreCommands } = yield* command
      const commands = yield* moreCommands(["help"])
      expect(commands.map(({ name }) => name)).toEqual(["ship"])
      const { prompt } = yield* commands[0].run(typed('v1 "$0 $& two"'))
      expect(prompt).toContain(
        `All: v1 "$0 $& two". Tag: v1 v1. Note: $0 $& two. Kept: $7 $HOME. In ${folder}/user/ship.`
      )
      expect(prompt).toContain("have not been run")
      expect((yield* run(typed("help me"))).prompt).toMatch(/^\/help me\n.*Body\./s)
      expect(yield* Effect.flip(run(typed("lore")))).toContain('no skill "lore"')
      expect(yield* run(typed(""))).toContain("lore (user, only the model): Lore.\n/ship [tag] [note] (user, only you)")
    }).pipe(open([]).provide)
  })

  it.live("grants for that turn alone, and neither the model nor the same text can start it", () => {
    const echo = call("shell.run", { command: "echo hi" })
    const { provide, run, requests } = site(files).open([load("ship"), echo, "ok", echo])
    return Effect.gen(function* () {
      const { prompt } = yield* (yield* command).run(typed("ship"))
      expect(yield* run(prompt)).toBe("ok")
      expect(requests[0].messages[0].content).not.toContain("ship")
      expect(results(requests[2]).map(({ status }) => status)).toEqual(["error", "ok"])
      expect((yield* Effect.flip(run(prompt)))._tag).toBe("Waiting")
    }).pipe(provide)
  })
})
