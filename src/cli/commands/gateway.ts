import * as Command from "effect/cli/Command"
import { serviceFlags, text, toggle } from "../flags.ts"
import { lazily } from "./lazily.ts"

const flags = {
  port: text("port", "N", "The port to listen on, or 0 for any that is free (default 7411)"),
  host: text("host", "ADDRESS", "The address to listen on (default 127.0.0.1)"),
  cluster: toggle("cluster", "Take no turns here: send them to the runners that capstan worker has started"),
  ...serviceFlags
}

export const gateway = Command.make("gateway", flags, (flags) =>
  lazily(
    () => import("../gateway/gateway.ts"),
    ({ gateway }) => gateway(flags)
  )
).pipe(
  Command.withDescription("Serve the agent over HTTP and its other channels, until it is told to stop."),
  Command.withExamples([
    { command: "capstan gateway --model demo:echo", description: "Try it offline. It prints its address and a token" },
    { command: "CAPSTAN_TOKEN=$(cat token) capstan gateway --port 8080", description: "Use a token of your own" },
    { command: "capstan gateway --cluster --store postgres://localhost/capstan", description: "Front a cluster" }
  ])
)
