import type { Benchmark } from "../Benchmark.ts"
import { disk } from "./disk.ts"
import { manifests } from "./manifests.ts"
import { open } from "./open.ts"
import { simulation } from "./simulation.ts"
import { step } from "./step.ts"

/** Every benchmark, by the name that selects it. */
export const benchmarks: Readonly<Record<string, Benchmark>> = {
  step,
  manifests,
  simulation,
  open: open("sqlite", "open"),
  "open-jsonl": open("jsonl", "openJsonl"),
  disk: disk("sqlite", "disk"),
  "disk-jsonl": disk("jsonl", "diskJsonl")
}
