import { Effect } from "effect"
import { Trust } from "effect-capstan/plugin"
import { mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, statSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { newHolder } from "../../../src/tape/store/holder.ts"
import { checkout, succeed } from "../../package/workspace.ts"
import { disk, marked, packaged, refusalOf, single, toml } from "./disk.ts"

const trusting = (files = {}) => {
  const made = disk(files)
  const file = made.at("trust.json")
  const [grant, revoke, isTrusted] = [Trust.grant, Trust.revoke, Trust.isTrusted].map(
    (act) => (folder) => Effect.runPromise(act(file, made.at(folder)))
  )
  return { ...made, file, grant, revoke, isTrusted, list: () => Effect.runPromise(Trust.list(file)) }
}

describe("the trust store", () => {
  it("grants, lists and revokes real paths, in a versioned file that is private", async () => {
    const { at, file, grant, link, list, revoke } = trusting({ "a/x": "", "b/x": "" })
    link("alias", "b")
    expect(await list()).toEqual([])
    for (const folder of ["alias", "a", "b"]) await grant(folder)
    expect(JSON.parse(readFileSync(file, "utf8"))).toEqual({ version: 1, folders: [at("a"), at("b")] })
    expect(statSync(file).mode & 0o777).toBe(0o600)
    expect([await revoke("alias"), await revoke("alias"), await list()]).toEqual([true, false, [at("a")]])
    await expect(grant("absent")).rejects.toThrow(/no such folder/)
    await expect(grant("a/x")).rejects.toThrow(/it is a file/)
  })

  it("revokes a folder that is gone, and with a workspace its .capstan", async () => {
    const { at, grant, link, list, revoke } = trusting({ "real/gone/x": "", "w/.capstan/plugins/x": "", "w/sub/x": "" })
    link("alias", "real")
    for (const folder of ["real/gone", "w/.capstan/plugins", "w/sub"]) await grant(folder)
    rmSync(at("real/gone"), { recursive: true })
    expect([await revoke("alias/gone"), await revoke("w"), await list()]).toEqual([true, true, [at("w/sub")]])
  })

  it("covers a folder, its .capstan and what is just in that, and nothing else", async () => {
    const { grant, isTrusted, link } = trusting({ "w/.capstan/plugins/p/x": "", "w/sub/.capstan/x": "", "out/x": "" })
    link("w/.capstan/linked", "out")
    await grant("w")
    for (const folder of ["w", "w/.capstan", "w/.capstan/plugins"]) expect(await isTrusted(folder)).toBe(true)
    for (const folder of ["", "w2", "w/sub", "w/sub/.capstan", "w/.capstan/plugins/p", "w/.capstan/linked"]) {
      expect(await isTrusted(folder), folder).toBe(false)
    }
  })

  it.for([
    ["{", /not valid JSON/],
    ["", /not valid JSON/],
    ["[]", /JSON object/],
    ['{"version":1,"folders":[1]}', /damaged/],
    ['{"version":2,"folders":[]}', /version 2, from a newer Capstan/]
  ])("that holds %j is an error, and is never overwritten", async ([text, pattern]) => {
    const { at, file, refusal } = trusting({ "trust.json": text, "w/a.js": "" })
    for (const act of [Trust.grant, Trust.revoke, Trust.isTrusted, Trust.list]) {
      expect((await refusalOf(act(file, at("w")))).message).toMatch(pattern)
    }
    expect((await refusal({ workspaceDirs: ["w"] })).message).toMatch(pattern)
    expect([readFileSync(file, "utf8"), readdirSync(at()).sort()]).toEqual([text, ["trust.json", "w"]])
  })

  it("is written through a link, and past the draft of a process that died", async () => {
    const dead = Effect.runSync(newHolder).replace(/^\d+/, "99999999")
    const { at, file, grant, link, list } = trusting({
      "kept/store.json": '{"version":1,"folders":[]}',
      [`kept/store.json.draft-${dead}`]: "{"
    })
    link("trust.json", "kept/store.json")
    await grant("kept")
    expect([await list(), readlinkSync(file)]).toEqual([[at("kept")], at("kept/store.json")])
    expect(readdirSync(at("kept"))).toEqual(["store.json"])
  })

  it("loses no grant among processes and fibers that race", async () => {
    const { at, file, list } = trusting()
    const groups = ["a", "b", "c"].map((name) => Array.from({ length: 30 }, (_, index) => at(`${name}${index}`)))
    for (const folder of groups.flat()) mkdirSync(folder)
    const script = `
      import * as Effect from "effect/Effect"
      import { grant } from "./src/plugin/load/Trust.ts"
      const [file, ...folders] = process.argv.slice(1)
      await Effect.runPromise(Effect.forEach(folders, (folder) => grant(file, folder), { concurrency: 4 }))`
    const node = [process.execPath, "--input-type=module", "--eval", script, file]
    await Promise.all(groups.map((folders) => succeed([...node, ...folders], { cwd: checkout })))
    expect(await list()).toEqual(groups.flat().sort())
  })
})

describe("a workspace's plugins", () => {
  const DIR = "w/.capstan/plugins"
  const workspaceDirs = [DIR]

  it("are not read until their folder is trusted, nor after that is revoked", async () => {
    const { at, grant, load, logs, marks, revoke } = trusting({
      [`${DIR}/a.js`]: single("a"),
      ...packaged(`${DIR}/b`, "b")
    })
    expect([(await load({ workspaceDirs })).names, marks()]).toEqual([[], []])
    expect(logs).toEqual([expect.stringMatching(/NOT LOADED/)])
    expect(logs[0].split("run: ")[1]).toBe(`capstan plugins trust ${at(DIR)}`)
    await grant("w")
    expect([(await load({ workspaceDirs })).names, logs.length]).toEqual([["a", "b"], 1])
    expect((await load({ workspaceDirs, trust: undefined })).names).toEqual([])
    await revoke("w")
    expect((await load({ workspaceDirs })).names).toEqual([])
  })

  it("are warned of with a command that a shell reads rightly", async () => {
    const folder = "it's $HOME; a `b`"
    const { at, load, logs } = trusting({ [`${folder}/a.js`]: "" })
    await load({ workspaceDirs: [folder] })
    const script = `capstan() { printf '%s\\n' "$@"; }; ${logs[0].split("run: ")[1]}`
    expect((await succeed(["sh", "-c", script], { cwd: at() })).stdout).toBe(`plugins\ntrust\n${at(folder)}\n`)
  })

  it("need no warning when there are none, or when the folder is the user's own", async () => {
    const { load, logs } = trusting({ [`${DIR}/.gitkeep`]: "", [`${DIR}/README.md`]: "", "home/a.js": single("a") })
    expect((await load({ workspaceDirs: [DIR, "home"], userDirs: ["home"] })).names).toEqual(["a"])
    expect(logs).toEqual([])
  })

  it("lend no trust through a link", async () => {
    const { at, grant, link, load, logs, marks } = trusting({
      "out/file.js": single("file"),
      "out/text.js": marked("text", 'export default "T"'),
      "out/manifest.toml": toml("manifest"),
      ...packaged("far", "far"),
      [`${DIR}/ref/capstan-plugin.toml`]: toml("ref", [{ surface: "prompt_fragment", ref: "./text.js" }]),
      [`${DIR}/_near.js`]: single("near")
    })
    link(`${DIR}/file.js`, "out/file.js")
    link(`${DIR}/far`, "far")
    link(`${DIR}/ref/text.js`, "out/text.js")
    link(`${DIR}/manifest/capstan-plugin.toml`, "out/manifest.toml")
    link(`${DIR}/near.js`, `${DIR}/_near.js`)
    await grant("w")
    expect([(await load({ workspaceDirs })).names, marks()]).toEqual([["near"], ["near"]])
    const folders = ["far", "out", "out", "out"].map((folder) => `capstan plugins trust ${at(folder)}`)
    expect(logs.map((line) => line.split("run: ")[1])).toEqual(folders)
    for (const folder of ["far", "out"]) await grant(folder)
    expect((await load({ workspaceDirs })).names).toEqual(["far", "file", "manifest", "near", "ref"])
  })
})
