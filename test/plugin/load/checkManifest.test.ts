import { Effect } from "effect"
import { checkManifest } from "effect-capstan/plugin"
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { parse, stringify } from "smol-toml"
import { describe, expect, it } from "vitest"
import { disk, marked, refusalOf, single, startUpError, toml, turn } from "./disk.ts"

const FILE = "p/capstan-plugin.toml"
const paths = ["p"]

const BUILDER = marked(
  "p",
  `const A = Context.Service("A"), B = Context.Service("B")
  export const plugin = Plugin.make("p", { requiresCapstan: ">=0.1" })
    .use(Layer.effect(A, Effect.sync(() => (mark("layer"), "a"))))
    .provide(B, Layer.effect(B, A.useSync((a) => a + "b")))
    .promptFragment("tone", B.useSync((b) => b), { priority: 2 })
    .guard("stop", () => Verdict.allow, { on: ["finish"] })
    .around(BuildPrompt, "same", (input, next) => Effect.map(next(input), () => "built"))
    .around(ModelCall, "same", (request, next) => next({ ...request, maxTokens: 7 }))
    .skills("packs", new URL("./packs/", import.meta.url))`
)

const project = (files) => {
  const made = disk(files)
  const check = (options?) => Effect.runPromise(checkManifest(made.at("p"), options))
  const text = () => readFileSync(made.at(FILE), "utf8")
  const edit = (change) => {
    const table = parse(text())
    change(table)
    made.write({ [FILE]: stringify(table) })
  }
  return { ...made, check, text, edit, failure: (options?) => refusalOf(checkManifest(made.at("p"), options)) }
}

const written = async (more = {}) => {
  const made = project({ "p/index.js": BUILDER, ...more })
  await made.check({ write: true })
  return made
}

describe("a builder's manifest", () => {
  it("is written only on request, with relative paths, and with no Layer built", async () => {
    const { at, check, marks, text } = project({ "p/index.js": BUILDER })
    expect(await check()).toEqual({ manifest: at(FILE), drift: ["there is no capstan-plugin.toml"], wrote: false })
    expect(existsSync(at(FILE))).toBe(false)
    expect((await check({ write: true })).wrote).toBe(true)
    const ref = "./index.js#plugin"
    expect(parse(text())).toEqual({
      name: "p",
      "requires-capstan": ">=0.1",
      contributions: [
        { surface: "layer", name: "layer-1", ref },
        { surface: "service", name: "B", ref },
        { surface: "prompt_fragment", name: "tone", ref, priority: 2 },
        { surface: "guard", name: "stop", ref, on: ["finish"] },
        { surface: "around", name: "same", ref, stage: "BuildPrompt" },
        { surface: "around", name: "same", ref, stage: "ModelCall" },
        { surface: "skills", name: "packs", path: "./packs" }
      ]
    })
    expect([marks(), readdirSync(at("p")).sort()]).toEqual([["p"], ["capstan-plugin.toml", "index.js"]])
  })

  it("gives the identity and the requests that the single file gives", async () => {
    const { load } = await written()
    const outcome = await turn(await load({ paths }))
    expect(outcome.requests[0]).toMatchObject({ system: "ab", maxTokens: 7, messages: [{ content: "built" }] })
    expect(outcome).toEqual(await turn(await load({ paths: ["p/index.js"] })))
  })

  it("is compared by meaning, and left alone when it means the same", async () => {
    const { check, edit, text, write } = await written()
    edit(({ contributions }) => {
      contributions[0].priority = 0
      contributions[1].ref = "index.js#plugin"
      contributions[6].path = ".\\packs\\"
      contributions.push(...contributions.splice(0, 3))
    })
    const own = `\uFEFF# Mine\r\n${text().replaceAll("\n", "\r\n")}`
    write({ [FILE]: own })
    expect(await check({ write: true })).toMatchObject({ drift: [], wrote: false })
    expect(text()).toBe(own)
  })

  it.for([
    ['the manifest omits the guard "stop"', (m) => m.contributions.splice(3, 1)],
    ['the builder has no guard "more"', (m) => m.contributions.push({ ...m.contributions[3], name: "more" })],
    ['"on" of the guard "stop" is ["finish"] in the builder, and not set', (m) => delete m.contributions[3].on],
    ['the priority of the prompt_fragment "tone" is 2', (m) => (m.contributions[2].priority = 1)],
    ['the manifest omits the around "same" at ModelCall', (m) => m.contributions.splice(5, 1)],
    ['the value of the skills "packs"', (m) => (m.contributions[6].path = "./other")],
    ["the order of Layers", (m) => m.contributions.unshift(...m.contributions.splice(1, 1))],
    ['the name is "p" in the builder, and "q"', (m) => (m.name = "q")],
    ["requires-capstan", (m) => delete m["requires-capstan"]],
    ["per-turn is []", (m) => (m["per-turn"] = ["User"])]
  ])("drifts, stops start-up and is mended: %s", async ([drift, change]) => {
    const { check, edit, load, marks, text } = await written()
    const right = text()
    edit(change)
    const { message } = await startUpError(await load({ paths }))
    expect(message).toContain(drift)
    expect(message).toContain("capstan plugins check --write")
    expect(marks()).not.toContain("layer")
    expect(await check({ write: true })).toMatchObject({ drift: [expect.stringContaining(drift)], wrote: true })
    expect(text()).toBe(right)
  })

  it("lists required services, built-in tools and surfaces that only a host knows", async () => {
    const calls =
      '.requires(Context.Service("A")).perTurn(Context.Service("U")).tool("fs.read").contribute("route", "r", 1, { at: "/" })'
    const { check, text } = await written({ "p/index.js": single("p", calls) })
    expect(parse(text())).toEqual({
      name: "p",
      requires: ["A"],
      "per-turn": ["U"],
      contributions: [
        { surface: "tool", name: "fs.read", builtin: true },
        { surface: "route", name: "r", ref: "./index.js#default", at: "/" }
      ]
    })
    expect((await check()).drift).toEqual([])
  })

  it("keeps what was added by hand", async () => {
    const { check, edit, failure, load, text } = await written({ "p/more.js": 'export const more = "More."' })
    edit(({ contributions }) => contributions.push({ surface: "prompt_fragment", ref: "./more.js#more" }))
    expect((await turn(await load({ paths }))).requests[0].system).toBe("More.\n\nab")
    edit(({ contributions }) => contributions.splice(3, 1))
    expect((await check({ write: true })).wrote).toBe(true)
    expect(text()).toMatch(/"stop"[^]*more.js#more/)
    edit(({ contributions }) => (contributions.at(-1).ref = "./more.js#mroe"))
    expect((await failure({ write: true })).message).toContain('no export "mroe"')
    expect(text()).toContain("#mroe")
  })

  it.for([
    [{ exports: "./lib/a.js", main: "b.js" }, {}, "./lib/a.js"],
    [{ exports: { ".": { types: "./a.d.ts", import: "./lib/a.js", default: "./b.js" } } }, {}, "./lib/a.js"],
    [{ main: "b.js" }, {}, "./b.js"],
    [{ main: "index.js" }, {}, "./index.ts"],
    [{ main: "b.js" }, { entry: "lib/a.js" }, "./lib/a.js"]
  ])("is found from %j %j, when its ref leads nowhere", async ([json, options, file]) => {
    const code = single("p", '.promptFragment("t", "T")')
    const { check, text } = project({
      [FILE]: toml("p", [{ surface: "prompt_fragment", name: "t", ref: "./moved.js" }]),
      "p/package.json": JSON.stringify(json),
      ...Object.fromEntries(["lib/a.js", "b.js", "index.ts"].map((name) => [`p/${name}`, code]))
    })
    expect((await check({ ...options, write: true })).drift).toEqual([expect.stringContaining("the ref of")])
    expect(text()).toContain(`ref = "${file}#default"`)
  })

  it.for([
    [{ "p/package.json": '{"exports":"./dist/index.js"}' }, /no .\/dist\/index.js. Build it first/],
    [{ "p/index.js": "export default 1" }, /exports no plugin/],
    [{ "p/index.js": single("p", '.guard("g", () => 1, { priority: 0.5 })') }, /not a whole number/],
    [{ "p/index.js": BUILDER, [FILE]: "<<<<<<< HEAD" }, /line 1/],
    [{}, /no such folder/]
  ])("is not written when something else is wrong: %#", async ([files, pattern]) => {
    const { at, failure, text } = project(files)
    expect((await failure({ write: true })).message).toMatch(pattern)
    expect(existsSync(at(FILE)) ? text() : undefined).toBe(files[FILE])
  })
})

it("a manifest's path stands for its folder, and another file is refused as a file", async () => {
  const { at } = project({ "p/index.js": BUILDER })
  const check = (path) => checkManifest(at(path), { write: true })
  expect(await Effect.runPromise(check(FILE))).toMatchObject({ manifest: at(FILE), wrote: true })
  expect((await refusalOf(check("p/index.js"))).message).toMatch(/it is a file/)
})

describe("a hand-written manifest", () => {
  const code = marked("p", 'export const text = "T", later = Effect.sync(() => mark("ran"))')
  const by = (...contributions) => project({ [FILE]: toml("p", contributions), "p/index.js": code })

  it("passes when its refs resolve, and no Effect runs", async () => {
    const { check, marks } = by(
      { surface: "prompt_fragment", ref: "./index.js#text" },
      { surface: "prompt_fragment", ref: "./index.js#later" },
      { surface: "skills", path: "skills" }
    )
    expect(await check({ write: true })).toMatchObject({ drift: [], wrote: false })
    expect(marks()).toEqual(["p"])
  })

  it("fails with every ref that does not", async () => {
    const { failure } = by(
      { surface: "guard", ref: "./index.js#text" },
      { surface: "reminder", ref: "./index.js#txet" },
      { surface: "observer", ref: "./gone.js" },
      { surface: "policy", name: "bare" }
    )
    expect((await failure()).message).toMatch(/4 problems[^]*no "ref"[^]*a function[^]*mean "text"[^]*no file/)
  })
})
