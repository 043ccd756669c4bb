import { Effect, Predicate, Schema } from "effect"
import { Capstan } from "effect-capstan"
import { makeSurface, Surfaces } from "effect-capstan/plugin"
import { mkdirSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { call, results } from "../../harness.ts"
import { disk, marked, opened, packaged, startUpError, toml, turn } from "./disk.ts"

const FILE = "p/capstan-plugin.toml"
const plugin = (contributions, code = "", more = {}) =>
  disk({ [FILE]: toml("p", contributions, more), "p/x.js": marked("p", code) })
const paths = ["p"]
const valuesOn = async (set, surface) =>
  (await Effect.runPromise(opened(set, set.names, () => Capstan.contributions(surface)))).map(({ value }) => value)

describe("a manifest", () => {
  it("is listed with nothing imported, and names default from refs and paths", async () => {
    const { load, marks } = plugin([
      { surface: "guard", ref: "./x.js#noShell", priority: -1, on: ["finish"] },
      { surface: "observer", ref: "./x.js" },
      { surface: "reminder", ref: "x.js#default" },
      { surface: "reminder", ref: "./x.js#other", name: "given" },
      { surface: "skills", path: "./packs/review/" }
    ])
    const set = await load({ paths })
    expect(set.contributions.map(({ name, options, priority, surface }) => [surface, name, priority, options])).toEqual(
      [
        ["guard", "noShell", -1, { on: ["finish"] }],
        ["reminder", "given", 0, {}],
        ["skills", "review", 0, { path: "./packs/review/" }],
        ["observer", "x", 0, {}],
        ["reminder", "x", 0, {}]
      ]
    )
    expect([set.processHooks.map(({ name }) => name), marks()]).toEqual([["noShell", "x"], []])
  })

  it("saved on Windows loads the same", async () => {
    const lines = [
      '\uFEFFname = "p"',
      "",
      "[[contributions]]",
      'surface = "prompt_fragment"',
      "ref = '.\\lib\\tone.js'"
    ]
    const text = [...lines, "[[contributions]]", 'surface = "skills"', "path = '.\\my\\skills'"].join("\r\n")
    const { at, load } = disk({ [FILE]: text, "p/lib/tone.js": 'export default "Be brief."' })
    const set = await load({ paths })
    expect(set.contributions.map(({ name }) => name)).toEqual(["skills", "tone"])
    expect((await turn(set)).requests[0].system).toBe("Be brief.")
    expect(await valuesOn(set, Surfaces.skills)).toEqual([at("p/my/skills")])
  })

  it("has refs to plain values, Layers and Effects, with config and another plugin's service", async () => {
    const { load, write } = plugin(
      [
        { surface: "config", ref: "./x.js#Config" },
        { surface: "layer", ref: "./x.js#inner" },
        { surface: "prompt_fragment", ref: "./x.js#text" }
      ],
      `const Inner = Context.Service("Inner")
      export const Config = Plugin.config(Schema.Struct({ word: Schema.String }))
      export const inner = Layer.effect(Inner, Context.Service("Outer").useSync((outer) => outer + " inner"))
      export const text = Effect.gen(function* () { return (yield* Inner) + " " + (yield* Config).word })`,
      { requires: ["Outer"] }
    )
    write({
      "q/capstan-plugin.toml": toml("q", [{ surface: "service", name: "Outer", ref: "./x.js" }]),
      "q/x.js": marked("q", 'export default Layer.succeed(Context.Service("Outer"), "outer")')
    })
    const set = await load({ userDirs: [""], config: { p: { word: "word" } } })
    expect((await turn(set, ["p"])).requests[0].system).toBe("outer inner word")
  })

  it("declares per-turn services, which a turn must bring", async () => {
    const set = await plugin([{ surface: "prompt_fragment", ref: "./x.js" }], 'export default "x"', {
      "per-turn": ["CurrentUser"]
    }).load({ paths })
    await expect(turn(set)).rejects.toThrow(/CurrentUser/)
  })

  it("is never imported unless it is activated, or has a process or host contribution", async () => {
    const { load, marks } = disk({
      ...packaged("idle", "idle"),
      ...packaged("active", "active"),
      "audit/capstan-plugin.toml": toml("audit", [
        { surface: "guard", ref: "./guard.js" },
        { surface: "prompt_fragment", ref: "./text.js" },
        { surface: "tool", name: "pay", ref: "./text.js" }
      ]),
      "audit/guard.js": marked("guard", 'export default () => Verdict.deny("Not today")'),
      "audit/text.js": marked("audit's text"),
      "tools.js": marked("tools", 'export default Plugin.make("tools").tool(Tool.make("go"), () => mark("went"))')
    })
    const script = (_, index) => (index === 0 ? call("go") : "ok")
    const { requests } = await turn(await load({ userDirs: [""] }), ["active", "tools"], script)
    expect(JSON.stringify(results(requests[1]))).toContain("Not today")
    expect(marks()).toEqual(["active", "guard", "tools"])
  })

  it("fills a host's own surface, with its options and with or without a ref", async () => {
    const route = makeSurface({
      name: "route",
      scope: "host",
      claims: ({ options }) => [`the route ${options.at}`],
      options: { at: Schema.String, text: Schema.optional(Schema.String) },
      withoutRef: ({ options }) => options.text,
      adopt: (value) => (Predicate.isString(value) ? value.toUpperCase() : value),
      is: Predicate.isString,
      expects: "a string"
    })
    const { load, refusal } = plugin(
      [
        { surface: "route", ref: "./x.js#a", at: "/a" },
        { surface: "route", name: "b", at: "/b", text: "inline" }
      ],
      'export const a = "from code"'
    )
    expect(await valuesOn(await load({ paths, surfaces: [route] }), route)).toEqual(["FROM CODE", "INLINE"])
    expect((await refusal({ paths })).message).toContain('unknown surface "route"')
  })

  it("warns when requires-capstan is not met, and is refused under strict", async () => {
    const { load, logs, refusal } = plugin([], "", { "requires-capstan": ">=99" })
    expect((await load({ paths })).names).toEqual(["p"])
    expect(logs).toEqual([expect.stringContaining("requires Capstan >=99")])
    expect((await refusal({ paths, strict: true })).message).toContain("requires Capstan >=99")
  })
})

describe("a fault", () => {
  const guard = { surface: "guard", name: "g", ref: "./x.js" }

  it.for([
    [{ ...guard, surface: "gaurd" }, /unknown surface "gaurd". Did you mean "guard"/],
    [{ ...guard, priorty: 1 }, /unknown key "priorty". Did you mean "priority"/],
    [{ ...guard, priority: 1.5 }, /contribution 1 \("g"\) a wrong "priority": it must be a whole number/],
    [{ ...guard, priority: "1" }, /wrong "priority"/],
    [{ ...guard, on: "tool" }, /wrong "on"/],
    [{ ...guard, name: "a\nb" }, /wrong "name"/],
    [{ ...guard, ref: 7 }, /wrong "ref"/],
    [{ ...guard, ref: undefined }, /guard "g" no "ref"/],
    [{ ...guard, ref: "./gone.js#g" }, /the ref ".\/gone.js#g", and there is no file/],
    [{ ...guard, ref: "." }, /there is no file/],
    [{ Surface: "guard", name: "g" }, /no "surface". Its keys are: Surface, name/],
    [{ surface: "guard" }, /no "name"/]
  ])("in %j names the plugin, with nothing imported", async ([contribution, pattern]) => {
    const { at, marks, refusal } = plugin([contribution])
    const { message, plugins } = await refusal({ paths })
    expect(message).toMatch(pattern)
    expect(message).toContain(`Plugin "p" (${at("p")})`)
    expect([plugins, marks()]).toEqual([["p"], []])
  })

  it.for([
    ['name = "p"\r\n\r\n[[contributions]\r\n', /p\/capstan-plugin.toml, line 3, column \d+/],
    ['Name = "p"', /must begin with the plugin's name.*Its keys are: Name/],
    ["", /must begin with the plugin's name/],
    ['name = "p"\nrequires_capstan = "1"', /"requires_capstan". Did you mean "requires-capstan"/],
    ['name = "p"\nrequires-capstan = "soon"', /not a range/],
    ['name = "p"\nrequires = "Orders"', /wrong "requires"/],
    ['name = "p"\n[contributions]\nsurface = "guard"', /under \[\[contributions\]\]/],
    [Buffer.from('\uFEFFname = "p"', "utf16le"), /not UTF-8/],
    [`name = "p"\n#${"x".repeat(2 ** 22)}`, /larger than 4 MiB/]
  ])("in the file is named: %#", async ([content, pattern]) => {
    const { at, refusal } = disk({ [FILE]: "" })
    writeFileSync(at(FILE), content)
    expect((await refusal({ paths })).message).toMatch(pattern)
  })

  it("is a manifest that is not a file", async () => {
    const { at, refusal } = disk()
    mkdirSync(at(FILE), { recursive: true })
    expect((await refusal({ paths })).message).toContain("is not a regular file")
  })

  it("is listed with all the others, collisions too", async () => {
    const { refusal, write } = plugin(
      [
        { ...guard, priority: 0.5 },
        { ...guard, surface: "nope" }
      ],
      "",
      { extra: 1 }
    )
    write({
      ...packaged("a", "a"),
      "b/capstan-plugin.toml": "=",
      "c.js": marked("c", 'export default Plugin.make("c").promptFragment("a", "")')
    })
    expect((await refusal({ userDirs: [""] })).message).toMatch(/^The plugins have 5 problems:[^]*collide/)
  })

  it.for([
    ["export const g = 5", /guard "g": it must be a function/],
    ["export const gg = () => 1", /no export "g". Did you mean "gg"/],
    ['throw new Error("boom")', /x.js failed: boom/]
  ])("in the code (%s) is met at start-up", async ([code, pattern]) => {
    const set = await plugin([{ surface: "guard", ref: "./x.js#g" }], code).load({ paths })
    expect(await startUpError(set, [])).toMatchObject({ plugins: ["p"], message: expect.stringMatching(pattern) })
  })
})
