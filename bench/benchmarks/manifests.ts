import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import type { Benchmark } from "../Benchmark.ts"

const SURFACES = ["tool", "prompt_fragment", "guard"]

/** Each size lists this many manifests to warm up, and as many again to be measured. */
const IN_ALL = 3000

const writePlugin = (folder: string, name: string) => {
  const tables = SURFACES.map((surface) => `[[contributions]]\nsurface = "${surface}"\nref = "./index.js#${name}"\n`)
  mkdirSync(folder)
  writeFileSync(join(folder, "capstan-plugin.toml"), [`name = "${name}"\n`, ...tables].join("\n"))
  writeFileSync(join(folder, "index.js"), "process.exit(1) // Listing imports nothing.\n")
}

export const manifests: Benchmark = {
  title: `time to find, read and collision-check a folder of manifests, with ${SURFACES.length} contributions each`,
  unit: "ms",
  better: "lower",
  subjects: ["100", "1000"],
  rivals: ["100"],
  ratios: { manifests: { subject: "1000", target: 15 } },
  measure: async (subject, { folder }) => {
    // Every benchmark's process loads this file, and a peer's should not carry Capstan.
    const Effect = await import("effect/Effect")
    const { loadPlugins } = await import("../../src/plugin/index.ts")
    const count = Number(subject)
    for (let index = 0; index < count; index++) writePlugin(join(folder, `p${index}`), `p${index}`)
    const meanMillis = async () => {
      const start = performance.now()
      for (let listed = 0; listed < IN_ALL; listed += count) {
        const { contributions } = await Effect.runPromise(loadPlugins({ userDirs: [folder] }))
        if (contributions.length !== count * SURFACES.length) throw new Error("Some contributions were not listed.")
      }
      return ((performance.now() - start) * count) / IN_ALL
    }
    await meanMillis()
    return meanMillis()
  }
}
