import type { Benchmark } from "../Benchmark.ts"
import { manifests } from "./manifests.ts"
import { step } from "./step.ts"

/** Every benchmark, by the name that selects it. */
export const benchmarks: Readonly<Record<string, Benchmark>> = {
  step,
  manifests
}
