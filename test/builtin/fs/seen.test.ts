import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { fs, tapes } from "effect-capstan/builtin"
import { readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { call, restarts, results } from "../../harness.ts"
import { folderWith, local } from "./files.ts"

/** Makes each call in a new runtime, and gives its result. */
const desk = (files) => {
  const [folder, { open }] = [folderWith(files), restarts()]
  const use = (name, args, session = "s") => {
    const { agent, provide, requests } = open({
      plugins: [fs, tapes],
      host: [local(folder)],
      runtime: { config: { fs: { overwrite: "read" } } },
      script: [call(name, args), "ok"]
    })
    return Effect.map(provide(agent.run("Go", { session })), () => results(requests[1]).at(-1)?.content)
  }
  const write = (path, content = "new", session = "s") => use("fs.write", { path, content }, session)
  return { folder, use, write }
}

it.effect("a file is overwritten only once its session has read it, which restarts and anchors do not undo", () =>
  Effect.gen(function* () {
    const { folder, use, write } = desk({ f: "old", empty: "" })
    symlinkSync("f", join(folder, "alias"))
    yield* use("fs.read", { path: "f", offset: 9 })
    expect(yield* write("f")).toMatch(/has not read it.*fs_read/)
    yield* use("fs.read", { path: "alias" })
    yield* use("tape.handoff", { name: "next", summary: "None" })
    expect(yield* write("f", "new", "other")).toMatch(/has not read it/)
    expect(readFileSync(join(folder, "f"), "utf8")).toBe("old")
    for (const path of ["f", "f", "empty", "fresh", "fresh"])
      expect(yield* write(path, path)).toMatch(/^Replaced|^Created/)
  })
)

it.effect("another's change must be read, and the session's own edit need not be", () =>
  Effect.gen(function* () {
    const { folder, use, write } = desk({ f: "a b" })
    yield* use("fs.read", { path: "f" })
    writeFileSync(join(folder, "f"), "a b")
    yield* use("fs.edit", { path: "f", oldText: "a", newText: "c" })
    expect(yield* write("f", "a b")).toMatch(/^Replaced/)
    writeFileSync(join(folder, "f"), "a z")
    expect(yield* use("fs.edit", { path: "f", oldText: "a", newText: "c" })).toContain("+c z")
    expect(yield* write("f")).toMatch(/has changed since/)
    yield* use("fs.read", { path: "f" })
    expect(yield* write("f")).toMatch(/^Replaced/)
  })
)
