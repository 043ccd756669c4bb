import type { Benchmark } from "../Benchmark.ts"
import { chunk } from "./chunk.ts"
import { disk } from "./disk.ts"
import { history } from "./history.ts"
import { start } from "./start.ts"
import { step } from "./step.ts"
import { throughput } from "./throughput.ts"

/** The benchmarks that set Capstan beside its peers. They are the default run. */
export const workloads: Readonly<Record<string, Benchmark>> = { step, chunk, history, throughput, start, disk }
