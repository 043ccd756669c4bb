import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { serveMetrics } from "../../src/cli/cluster/serveMetrics.ts"
import { world } from "../harness.ts"
import { collector, SECRET } from "../telemetry/collector.ts"
import { sandbox } from "./capstan.ts"

const spawner = `
  import { Plugin } from "effect-capstan"
  import { execFileSync } from "node:child_process"
  export default Plugin.make("spawner").runModel("env", () => String(execFileSync("/usr/bin/env")))`

it.live(
  "the variables alone export a run by its exit, and no child process has the headers",
  () =>
    Effect.gen(function* () {
      const { env, requests, resource, spans } = yield* collector()
      const { capstan } = sandbox({ "work/spawner.js": spawner })
      const args = ["run", "--model", "demo:echo", "--plugin", "spawner.js", "--log-level", "debug", "Hello"]
      const { status, stderr, stdout } = yield* Effect.promise(() => capstan(args, { env }))
      expect(status, stderr).toBe(0)
      expect(stdout).toContain("OTEL_EXPORTER_OTLP_ENDPOINT")
      expect(stdout + stderr).not.toContain(SECRET)
      expect(requests.map(({ headers }) => headers["x-key"])).toEqual([SECRET, SECRET])
      expect(resource()["service.name"]).toBe("capstan")
      expect(spans().filter(({ parentSpanId }) => !parentSpanId)).toMatchObject([
        { name: expect.stringMatching(/^invoke_agent /) }
      ])
      expect(spans().map(({ name }) => name)).toContain("RunModel spawner/env")
    }),
  60_000
)

it.live("a worker's metrics are served on loopback, and a port that is taken is named", () =>
  Effect.gen(function* () {
    const { provide, run } = world()
    yield* provide(run())
    const url = yield* serveMetrics(0)
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/metrics$/)
    expect(yield* Effect.promise(async () => (await fetch(url)).text())).toContain('capstan_turns_total{agent="test"')
    const { message } = yield* Effect.flip(serveMetrics(Number(new URL(url).port)))
    expect(message).toMatch(/--metrics-port \d+ cannot be used: .*EADDRINUSE/)
  })
)
