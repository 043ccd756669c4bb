import type { Benchmark } from "../Benchmark.ts"
import { workloads } from "../workloads/index.ts"
import { growth } from "./growth.ts"
import { manifests } from "./manifests.ts"
import { open } from "./open.ts"
import { queue } from "./queue.ts"
import { approvals, sessions, verify } from "./scale.ts"
import { simulation } from "./simulation.ts"
import { punctuality, timers } from "./timers.ts"

/** Every benchmark, by the name that selects it. A peer's process loads this too, so each imports Effect only as it runs. */
export const benchmarks: Readonly<Record<string, Benchmark>> = {
  ...workloads,
  manifests,
  simulation,
  open: open("sqlite", "open"),
  "open-jsonl": open("jsonl", "openJsonl"),
  growth: growth("sqlite", "growth"),
  "growth-jsonl": growth("jsonl", "growthJsonl"),
  queue,
  approvals,
  sessions,
  verify,
  timers,
  punctuality
}
