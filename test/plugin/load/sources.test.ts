import { it } from "@effect/vitest"
import { Arbitrary, Effect, Schema } from "effect"
import { Plugin } from "effect-capstan"
import { getCurrentVersion } from "effect/Version"
import { describe, expect } from "vitest"
import { nameAt } from "../../../src/plugin/load/loadPlugins.ts"
import { call, results } from "../../harness.ts"
import { disk, marked, packaged, refusalOf, single, toml, turn } from "./disk.ts"

const MARKED = { capstan: { plugin: true } }

describe("built-ins", () => {
  const builtins = [Plugin.make("fs"), Plugin.make("web")]

  it("are all, none, or all but some, whatever is enabled", async () => {
    const { load } = disk()
    const all = await load({ builtins, enabled: [] })
    expect([all.names, all.originOf("fs")]).toEqual([["fs", "web"], "built-in"])
    expect((await load({})).names).toEqual([])
    expect((await load({ builtins, withoutBuiltins: ["fs"] })).names).toEqual(["web"])
  })

  it("cannot be left out by a name that none has", async () => {
    expect((await disk().refusal({ builtins, withoutBuiltins: ["wbe"] })).message).toMatch(/"wbe".*mean "web"/)
  })
})

describe("installed packages", () => {
  it("are the marked direct dependencies of any kind, named by their manifests, and are not imported", async () => {
    const { at, load, marks } = disk({
      "app/package.json": `\uFEFF${JSON.stringify({
        dependencies: { one: "1", unmarked: "1" },
        devDependencies: { "@scope/two": "1" },
        peerDependencies: { hoisted: "1" },
        optionalDependencies: { four: "1", absent: "1" }
      })}`,
      ...packaged("app/node_modules/one", "a", { ...MARKED, dependencies: { transitive: "1" } }),
      ...packaged("app/node_modules/@scope/two", "b", MARKED),
      ...packaged("node_modules/hoisted", "c", MARKED),
      ...packaged("app/node_modules/four", "d", MARKED),
      ...packaged("app/node_modules/unmarked", "unmarked", {}),
      ...packaged("app/node_modules/transitive", "transitive", MARKED)
    })
    const set = await load({ installed: ["app", "no-project"] })
    expect(set.names).toEqual(["a", "b", "c", "d"])
    expect(set.originOf("c")).toBe(at("node_modules/hoisted"))
    expect(marks()).toEqual([])
  })

  it("must have been published with a manifest", async () => {
    const { refusal } = disk({
      "package.json": JSON.stringify({ dependencies: { bare: "1" } }),
      "node_modules/bare/package.json": JSON.stringify(MARKED)
    })
    expect((await refusal({ installed: [""] })).message).toMatch(/node_modules\/bare: it has no capstan-plugin.toml/)
  })

  it.for([
    [{ dependencies: { effect: "^3.10.0" } }, "4.0.0", "needs effect ^3.10.0"],
    [{ peerDependencies: { effect: "^4.99.0" } }, "4.0.0", "needs effect ^4.99.0"],
    [{ dependencies: { effect: "latest" } }, "3.19.2", "brings effect 3.19.2"]
  ])("are refused for another effect: %j", async ([json, version, problem]) => {
    const { marks, refusal } = disk({
      ...packaged("p", "p", json),
      "p/node_modules/effect/package.json": JSON.stringify({ version })
    })
    const { message, plugins } = await refusal({ paths: ["p"] })
    expect(message).toContain(`${problem}, and the host has effect ${getCurrentVersion()}.`)
    expect([plugins, marks()]).toEqual([["p"], []])
  })

  it.for(["^4.0.0", "*", "workspace:*", "catalog:"])("may ask for effect %s", async (effect) => {
    const { load } = disk(packaged("p", "p", { peerDependencies: { effect } }))
    expect((await load({ paths: ["p"] })).names).toEqual(["p"])
  })
})

describe("single files", () => {
  it("export a builder as the default, as `plugin`, or as the only one", async () => {
    const { load } = disk({
      "d/a.ts": single("a", '.promptFragment("a", "A" as string)'),
      "d/b.mts": marked("b", 'export const plugin = Plugin.make("b"), other = Plugin.make("other")'),
      "d/c.mjs": marked("c", 'export const mine = Plugin.make("c"), again = mine; export default 1'),
      "d/d.js": single("d")
    })
    expect((await load({ userDirs: ["d"] })).names).toEqual(["a", "b", "c", "d"])
  })

  it("are evaluated, and none of their Layers or handlers run", async () => {
    const calls = `.use(Layer.effectDiscard(Effect.sync(() => mark("layer")))).guard("g", () => mark("guard"))`
    const { load, marks } = disk({ "a.js": single("a", calls) })
    const set = await load({ paths: ["a.js"] })
    expect(set.processHooks.map(({ name }) => name)).toEqual(["g"])
    expect(marks()).toEqual(["a"])
  })

  it("that cannot be used are all named in one error", async () => {
    const { refusal } = disk({
      "none.js": "export default 1",
      "two.js": marked("two", 'export const a = Plugin.make("a"), b = Plugin.make("b")'),
      "throws.js": 'throw new Error("boom")',
      "notes.txt": ""
    })
    const { message } = await refusal({ paths: ["none.js", "two.js", "throws.js", "notes.txt", "absent.js"] })
    expect(message.split("\n")).toEqual([
      "The plugins have 5 problems:",
      expect.stringMatching(/absent.js: there is no such file/),
      expect.stringMatching(/notes.txt: it must be a .ts/),
      expect.stringMatching(/none.js exports no plugin/),
      expect.stringMatching(/throws.js failed: boom/),
      expect.stringMatching(/two.js exports several plugins \(a, b\)/)
    ])
  })
})

describe("folders of plugins", () => {
  it("skip what is private, hidden, types or tests, and may be missing", async () => {
    const skipped = ["_a.js", ".b.js", "c.d.ts", "d.test.ts", "e.test.js", "f.md"]
    const { load, logs, marks } = disk({
      ...Object.fromEntries(skipped.map((name) => [`d/${name}`, single(name)])),
      ...packaged("d/_off", "off"),
      ...packaged("d/on", "on"),
      "d/latest.js": single("latest")
    })
    expect((await load({ userDirs: ["d", "missing"], workspaceDirs: ["gone"] })).names).toEqual(["latest", "on"])
    expect([marks(), logs]).toEqual([["latest"], []])
  })

  it("warn of code that cannot be a single file", async () => {
    const { load, logs } = disk({ "d/a.cjs": "", "d/B.JS": "", "d/_c.cjs": "", "d/e.d.cts": "", "d/notes.md": "" })
    expect((await load({ userDirs: ["d"] })).names).toEqual([])
    expect(logs).toEqual([/B.JS does not end in/, /a.cjs does not end in/].map((each) => expect.stringMatching(each)))
  })

  it("warn of a folder with no manifest, and of a link to nothing", async () => {
    const { link, load, logs } = disk({ "d/guard/Capstan-Plugin.txt": "" })
    link("d/moved.js", "nowhere.js")
    expect((await load({ userDirs: ["d"] })).names).toEqual([])
    expect(logs).toEqual([expect.stringMatching(/guard has no capstan-plugin.toml/), expect.stringMatching(/moved.js/)])
  })
})

describe("enabled", () => {
  const files = {
    "d/by-stem.js": single("a"),
    "d/by-file.js": single("b"),
    "d/other.js": single("c"),
    ...packaged("d/folder", "named"),
    ...packaged("d/named", "unlisted"),
    "d/invalid/capstan-plugin.toml": toml("invalid", [{ surface: "nope", priority: "x" }]),
    "d/unreadable/capstan-plugin.toml": "name = "
  }

  it("skips everything else before any import or validation", async () => {
    const { load, marks } = disk(files)
    const set = await load({ userDirs: ["d"], paths: ["d/other.js"], enabled: ["by-stem", "by-file.js", "named"] })
    expect([set.names, marks()]).toEqual([
      ["a", "b", "named"],
      ["a", "b"]
    ])
  })

  it("warns of a name that nothing has, and then does not pass over a manifest that cannot be read", async () => {
    const { logs, marks, refusal } = disk(files)
    expect((await refusal({ userDirs: ["d"], enabled: ["nammed", "c"] })).message).toMatch(/unreadable.*line 1/)
    expect(logs).toEqual([expect.stringContaining('"c" is enabled'), expect.stringMatching(/"nammed".*mean "named"/)])
    expect(marks()).toEqual([])
  })
})

describe("merging", () => {
  it("loads once a plugin that is found by several paths, and knows it by each", async () => {
    const { at, link, load } = disk({
      "d/p/capstan-plugin.toml": toml("p", [{ surface: "prompt_fragment", name: "p", ref: "./index.js" }]),
      "d/p/index.js": single("p", '.promptFragment("p", "P")'),
      "d/q.js": single("q"),
      "again.js": 'export { default } from "./d/q.js"',
      "off.js": single("off")
    })
    link("alias", "d")
    const paths = ["alias/p", "d/p/capstan-plugin.toml", "d/p/index.js", "alias/q.js", "again.js"]
    const set = await load({
      userDirs: ["d", "alias"],
      paths: [...paths, "off.js"],
      enabled: ["p", "q", "index", "again"]
    })
    expect([set.names, set.originOf("p")]).toEqual([["p", "q"], at("d/p")])
    const names = await Effect.runPromise(Effect.forEach(paths, (path) => nameAt(set, at(path))))
    expect(names).toEqual(["p", "p", "p", "q", "q"])
    expect((await refusalOf(nameAt(set, at("off.js")))).message).toMatch(/off.js.*"enabled"/)
  })

  it("counts once a plugin that two loads both found", async () => {
    const { load } = disk(packaged("p", "p"))
    const { requests } = await turn([await load({ paths: ["p"] }), await load({ userDirs: [""] })], ["p"])
    expect(requests[0].system).toBe("Text of p.")
  })

  it("refuses two plugins of one name", async () => {
    const { at, refusal } = disk({ ...packaged("a", "same"), ...packaged("b", "same") })
    expect((await refusal({ paths: ["b", "a"] })).message).toContain(`"same" (${at("a")} and ${at("b")}).`)
  })

  it("lists every collision with nothing imported, and the fixes that it gives work", async () => {
    const both = [
      { surface: "prompt_fragment", ref: "./x.js#tone" },
      { surface: "reminder", ref: "./x.js#nag" }
    ]
    const { at, load, marks, refusal } = disk({
      "a/capstan-plugin.toml": toml("a", both),
      "b/capstan-plugin.toml": toml("b", both),
      "a/x.js": marked("a"),
      "b/x.js": marked("b")
    })
    const { message, plugins } = await refusal({ userDirs: [""] })
    expect(message).toContain(`"tone" of plugin "a" (${at("a")}) and "tone" of plugin "b" (${at("b")})`)
    const disabled = [...message.matchAll(/disabled = (.*)/g)].flatMap(([, list]) => JSON.parse(list))
    expect(disabled).toEqual(["b/reminder/nag", "b/prompt_fragment/tone"])
    const set = await load({ userDirs: [""], disabled })
    expect([plugins, set.on("reminder").map(({ plugin }) => plugin), marks()]).toEqual([["a", "b"], ["a"], []])
  })

  const names = ["a", "b", "c", "d", "e", "f"]
  const code = (name) => `
    export const text = "${name}", nag = () => "nag ${name}", redact = () => undefined
    export const tool = Plugin.tool(Tool.make("${name}", { success: Schema.String }), () => "ran ${name}")
    export const wrap = (request, next) => next({ ...request, system: request.system + "<${name}>" })`
  const listing = (name, priority) => [
    { surface: "prompt_fragment", name, ref: "./x.js#text", priority },
    { surface: "reminder", name, ref: "./x.js#nag" },
    { surface: "tool", name, ref: "./x.js#tool" },
    { surface: "around", stage: "ModelCall", ref: "./x.js#wrap" }
  ]
  const { at, link, load, write } = disk()
  for (const [index, name] of names.entries()) {
    write({
      [`dir-${name}/p/capstan-plugin.toml`]: toml(name, listing(name, index % 2)),
      [`dir-${name}/p/x.js`]: marked(name, code(name)),
      [`dir-${name}/p/package.json`]: JSON.stringify(MARKED),
      [`app-${name}/package.json`]: JSON.stringify({ dependencies: { p: "1" } })
    })
    link(`app-${name}/node_modules/p`, `dir-${name}/p`)
  }
  write({ "trust.json": JSON.stringify({ version: 1, folders: names.map((name) => at(`dir-${name}`)) }) })
  const ways = { paths: "dir-#/p", userDirs: "dir-#", workspaceDirs: "dir-#", installed: "app-#" }
  const outcome = async (placed) => {
    const pathsOf = (source) =>
      placed.filter((each) => each.sources.includes(source)).map(({ name }) => ways[source].replace("#", name))
    const set = await load(Object.fromEntries(Object.keys(ways).map((source) => [source, pathsOf(source)])))
    const script = (_, index) => (index === 0 ? call("c") : "ok")
    return {
      names: set.names.map((name) => [name, set.originOf(name)]),
      contributions: set.contributions.map(({ acquire: _, ...declared }) => declared),
      ...(await turn(
        set,
        placed.map(({ name }) => name),
        script
      ))
    }
  }
  const Place = Schema.Struct({ rank: Schema.Int, sources: Schema.NonEmptyArray(Schema.Literals(Object.keys(ways))) })
  const withoutIds = (value) => JSON.stringify(value, (key, item) => (key === "callId" || key === "id" ? "" : item))

  it.effect.prop(
    "gives the same set, identity and requests for any order, and from any sources",
    [Arbitrary.schema(Schema.Tuple(names.map(() => Place)))],
    ([places]) =>
      Effect.promise(async () => {
        const expected = await outcome(names.map((name) => ({ name, sources: ["paths"] })))
        expect(expected.identity).toMatch(/^[0-9a-f]{16}$/)
        expect(expected.requests[0].system).toBe("a\n\nc\n\ne\n\nb\n\nd\n\nf<a><b><c><d><e><f>")
        expect(JSON.stringify(results(expected.requests[1]))).toContain("ran c")
        const placed = places.map((place, index) => ({ ...place, name: names[index] }))
        expect(withoutIds(await outcome(placed.sort((a, b) => a.rank - b.rank)))).toBe(withoutIds(expected))
      }),
    { arbitrary: { seed: 3, runs: 25 } }
  )
})
