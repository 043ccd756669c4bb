import { defineConfig } from "vitest/config"

export default defineConfig({
  resolve: {
    alias: [
      { find: /^effect-capstan$/, replacement: `${import.meta.dirname}/src/index.ts` },
      { find: /^effect-capstan\/(\w+)$/, replacement: `${import.meta.dirname}/src/$1/index.ts` }
    ]
  },
  test: { include: ["test/**/*.test.ts"], testTimeout: 60_000 }
})
