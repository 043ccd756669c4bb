import { expect, it } from "@effect/vitest"
import { Effect, Random } from "effect"
import * as disk from "node:fs"
import { dirname, join } from "node:path"
import { child, deskWith, doing, edit, slash, write } from "./desk.ts"

const PATHS = ["a", "b", "d/c", "d/e/f"]
const pick = (all) => Effect.map(Random.nextIntBetween(0, all.length - 1), (at) => all[at])

/** In the model each file is a stack of versions. An undo pops the versions of its turns, but never one of a person's. */
const scenario = Effect.gen(function* () {
  const { folder, start } = deskWith()
  const { run, provide } = start()
  const stacks = new Map(PATHS.map((path) => [path, []]))
  const top = (path) => stacks.get(path).at(-1)
  let [turns, serial] = [0, 0]

  const turn = Effect.gen(function* () {
    const calls = []
    turns++
    for (let left = yield* pick([0, 1, 2, 3]); left > 0; left--) {
      const [path, text] = [yield* pick(PATHS), `v${serial++}`]
      const change = top(path) && (yield* Random.nextBoolean) ? edit(path, top(path).text, text) : write(path, text)
      calls.push((yield* Random.nextBoolean) ? change : child(change))
      stacks.get(path).push({ text, turn: turns })
    }
    yield* run(doing(...calls))
  })

  const outside = Effect.map(pick(PATHS), (path) => {
    stacks.get(path).push({ text: `mine${serial++}`, turn: 0 })
    disk.mkdirSync(dirname(join(folder, path)), { recursive: true })
    disk.writeFileSync(join(folder, path), top(path).text)
  })

  const back = Effect.gen(function* () {
    if (turns === 0) return
    const from = (yield* Random.nextBoolean) ? turns : yield* Random.nextIntBetween(1, turns)
    const report = yield* slash(from === turns ? "undo" : `rewind ${from}`)
    const kept = []
    for (const [path, stack] of stacks) {
      while (top(path)?.turn >= from) stack.pop()
      if (stack.some((version) => version.turn >= from)) kept.push(path)
      stacks.set(
        path,
        stack.filter((version) => version.turn < from)
      )
    }
    turns = from - 1
    const named = report.slice(report.search(/^.*a command|$(?!\n)/m)).match(/(?<=^ {2}).+/gm) ?? []
    expect(new Set(named)).toEqual(new Set(kept))
  })

  const step = Effect.gen(function* () {
    yield* yield* pick([turn, turn, turn, outside, back, back])
    const read = (path) =>
      disk.existsSync(join(folder, path)) ? disk.readFileSync(join(folder, path), "utf8") : undefined
    expect(PATHS.map(read)).toEqual(PATHS.map((path) => top(path)?.text))
    const wanted = PATHS.filter(top).flatMap((path) => [path, dirname(path), dirname(dirname(path))])
    expect(new Set([".", ...disk.readdirSync(folder, { recursive: true })])).toEqual(new Set([".", ...wanted]))
  })
  yield* provide(Effect.repeat(step, { times: 25 }))
})

for (const seed of [1, 2, 3, 4, 5, 6])
  it.effect(`agrees with a model over random turns, outside changes and undos, seed ${seed}`, () =>
    Random.withSeed(scenario, seed)
  )
