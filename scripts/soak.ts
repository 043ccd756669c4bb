// The kill test at length: `npm run soak -- --kills 1000 --seed text`. The kills are shared between the stores.
import { Effect } from "effect"
import { randomUUID } from "node:crypto"
import { parseArgs } from "node:util"
import { round } from "../test/kill/round.ts"
import { DATABASE_URL, POSTGRES } from "../test/tape/stores.ts"

const STORES = ["sqlite", "jsonl", ...(DATABASE_URL ? [POSTGRES] : [])]

/** The whole tape is checked after every kill, so each round starts a new one. */
const KILLS_A_ROUND = 30

const refuse = (message: string): never => {
  console.error(`${message}\nUsage: npm run soak -- [--kills NUMBER] [--seed TEXT]`)
  process.exit(2)
}

const options = {
  kills: { type: "string", default: "1000" },
  seed: { type: "string", default: randomUUID().slice(0, 8) }
} as const
const { values } = Effect.runSync(
  Effect.try({ try: () => parseArgs({ options }), catch: (error) => refuse(String(error)) })
)
if (!/^[1-9]\d*$/.test(values.kills)) refuse(`--kills takes a whole number above zero, not "${values.kills}".`)

const table: Record<string, Record<string, number>> = {}

const soak = Effect.fnUntraced(function* (backend: string, index: number) {
  const share = Math.ceil((Number(values.kills) - index) / STORES.length)
  for (let done = 0; done < share; done += KILLS_A_ROUND) {
    const kills = Math.min(KILLS_A_ROUND, share - done)
    const storeOptions = backend === POSTGRES ? { leaseTimeout: 100 } : {}
    const { problems, tally } = yield* round({
      backend,
      storeOptions,
      kills,
      seed: `${values.seed} ${backend} ${done}`
    })
    for (const [name, count] of Object.entries<number>(tally)) {
      const row = (table[name] ??= {})
      row[backend] = (row[backend] ?? 0) + count
    }
    console.log(`${backend}, kills ${done + 1} to ${done + kills} of ${share}: ${problems.join("\n  ") || "clean"}`)
    if (problems.length > 0) process.exitCode = 1
  }
})

console.log(`Seed ${values.seed}`)
await Effect.runPromise(Effect.forEach(STORES, soak, { concurrency: "unbounded" }))
console.table(Object.fromEntries(Object.entries(table).sort(([a], [b]) => a.localeCompare(b))), STORES)
console.log(
  `Seed ${values.seed}: ${process.exitCode ? "FAILED" : "no problems"}, in ${Math.round(process.uptime())} s.`
)
