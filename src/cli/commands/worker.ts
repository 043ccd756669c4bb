import * as Command from "effect/cli/Command"
import { serviceFlags, text } from "../flags.ts"
import { lazily } from "./lazily.ts"

const flags = {
  port: text("port", "N", "The port for other nodes (default: any that is free). Keep it on a private network"),
  host: text("host", "ADDRESS", "The address at which other nodes reach it (default 127.0.0.1)"),
  bind: text("bind", "ADDRESS", "The address to listen on (default: that of --host)"),
  metricsPort: text("metrics-port", "N", "Serve /metrics for Prometheus on this port of 127.0.0.1"),
  ...serviceFlags
}

export const worker = Command.make("worker", flags, (flags) =>
  lazily(
    () => import("../cluster/worker.ts"),
    ({ worker }) => worker(flags)
  )
).pipe(
  Command.withDescription("Take turns as one of a cluster's runners, until it is told to stop."),
  Command.withExamples([
    {
      command: "capstan worker --store postgres://localhost/capstan --model demo:echo",
      description: "Join the cluster in that database. capstan gateway --cluster sends it messages"
    },
    { command: "capstan worker --host 10.0.0.7 --port 7412", description: "Be reached from other machines" }
  ])
)
