import { defineConfig } from "vitest/config"
import { BaseSequencer, type TestSpecification } from "vitest/node"

/** These take long for their size, which is all that Vitest knows of a file in a fresh checkout. */
const SLOW = /test\/(package\/install|docs|cluster\/(faults|postgres)|kill\/\w+|examples\/workflow)\.test\.ts$/

/** Starts the slow files first, so that a run does not end with one of them alone. */
class SlowFirst extends BaseSequencer {
  override async sort(files: Array<TestSpecification>) {
    const rank = ({ moduleId }: TestSpecification) => (SLOW.test(moduleId) ? 0 : 1)
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b))
  }
}

export default defineConfig({
  // Tests import `effect-capstan` as users do, and get src/.
  ssr: { resolve: { conditions: ["effect-capstan-source", "node"] } },
  test: {
    include: ["test/**/*.test.ts"],
    testTimeout: 60_000,
    // One more than CI's cores, since some files mostly wait for a lease or a server.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    // With more room for new objects, a simulation spends less of its time collecting garbage.
    execArgv: ["--min-semi-space-size=32"],
    maxConcurrency: 2,
    globalSetup: "test/setup.ts",
    // Files share a worker, so that Effect and src/ are loaded once in each worker and not for each file.
    isolate: false
  }
})
