import { expect, it } from "@effect/vitest"
import { Arbitrary, Effect, Schema } from "effect"
import { disk, packaged, single, turn } from "./disk.ts"

const { load } = disk({
  ...packaged("one/w", "d"),
  ...packaged("two/x", "c"),
  "three/y.js": single("b", '.promptFragment("b", "Text of b.").tool(Tool.make("b"), () => "b")'),
  "four/z.js": single("a", '.promptFragment("a", "Text of a.", { priority: 1 }).tool(Tool.make("a"), () => "a")')
})
const places = ["one/w", "two/x", "three/y.js", "four/z.js"]

/** Each plugin is named by its path if its rank is even, and else found in its folder. */
const outcome = async (ranks) => {
  const ranked = places.map((path, index) => ({ path, rank: ranks[index] })).sort((a, b) => a.rank - b.rank)
  const set = await load({
    paths: ranked.filter(({ rank }) => rank % 2 === 0).map(({ path }) => path),
    userDirs: ranked.filter(({ rank }) => rank % 2 !== 0).map(({ path }) => path.split("/")[0])
  })
  const listed = set.contributions.map(({ plugin, surface, name }) => `${plugin}/${surface}/${name}`)
  const activated = ranked.map(({ path }) => "dcba"[places.indexOf(path)])
  return { names: set.names, listed, ...(await turn(set, activated)) }
}

it.effect.prop(
  "any order of sources on disk gives the same set, identity and requests",
  [Arbitrary.array(Arbitrary.schema(Schema.Int), { minLength: 4, maxLength: 4 })],
  ([ranks]) =>
    Effect.promise(async () => {
      const found = await outcome(ranks)
      expect(found.requests[0].system).toMatch(/of b\.\s+Text of c\.\s+Text of d\.\s+Text of a\./)
      expect(found).toEqual(await outcome([0, 2, 4, 6]))
    }),
  { arbitrary: { seed: 1, runs: 20 } }
)
