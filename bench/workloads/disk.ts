import { readdirSync } from "node:fs"
import { join } from "node:path"
import type { Benchmark } from "../Benchmark.ts"
import { bytesIn } from "../bytesIn.ts"
import { prose } from "../mock/script.ts"
import { partsOf, withTenfold } from "../subjects.ts"
import { openVerified } from "../verified.ts"

const TURNS = 200

/** The peers that store anything. */
const rivals = ["langgraph", "mastra"]

const checkpoint = async (folder: string) => {
  const { DatabaseSync } = await import("node:sqlite")
  for (const file of readdirSync(folder).filter((name) => name.endsWith(".db"))) {
    const database = new DatabaseSync(join(folder, file))
    database.exec("PRAGMA wal_checkpoint(TRUNCATE)")
    database.close()
  }
}

export const disk: Benchmark = {
  title: `the store at rest after ${TURNS} turns of one session, with its search index if it has one`,
  unit: "bytes for a byte of text",
  better: "lower",
  isExact: true,
  subjects: [...rivals, ...withTenfold("capstan-sqlite")],
  rivals,
  ratios: { disk: { subject: "capstan-sqlite", target: 0.8 } },
  measure: async (subject, rig) => {
    const { name, scale } = partsOf(subject)
    const contender = await openVerified(name, rig)
    const session = await contender.session()
    const turns = TURNS * scale
    let text = 0
    for (let turn = 0; turn < turns; turn++) text += await session.countTo(0, prose(turn))
    for (const turn of [0, turns - 1]) await contender.findOnce(prose(turn).slice(1, 6))
    await contender.close()
    // Mastra's write-ahead log outlasts its `close`, and is no part of what it keeps.
    await checkpoint(rig.folder)
    return bytesIn(rig.folder) / text
  }
}
