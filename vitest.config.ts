import { defineConfig } from "vitest/config"

export default defineConfig({
  // Tests import `effect-capstan` as users do, and get src/.
  ssr: { resolve: { conditions: ["effect-capstan-source", "node"] } },
  test: {
    include: ["test/**/*.test.ts"],
    testTimeout: 60_000,
    maxWorkers: 2,
    maxConcurrency: 2,
    globalSetup: "test/setup.ts",
    // Files share a worker, so that Effect and src/ are loaded twice and not for each file.
    isolate: false
  }
})
