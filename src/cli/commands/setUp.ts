import * as Command from "effect/cli/Command"
import { toggle, turnFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

const { baseUrl, model, plugin, workspace } = turnFlags

const onboardInput = {
  flags: { model, baseUrl, plugin, workspace },
  force: toggle("force", "Write the config even if the model does not answer")
}

export const onboard = Command.make("onboard", onboardInput, ({ flags, force = false }) =>
  lazily(
    () => import("../onboard/onboard.ts"),
    ({ onboard }) => onboard(flags, force)
  )
).pipe(
  Command.withDescription("Pick a model, set up each plugin, try the model, and write config.toml."),
  Command.withExamples([
    { command: "capstan onboard", description: "Answer a few questions" },
    {
      command: "capstan onboard --model openai:qwen3 --base-url http://localhost:8080/v1 < /dev/null",
      description: "With no terminal, nothing is asked"
    }
  ])
)

const doctorInput = {
  connect: toggle("connect", "Also send the model one small request, and start the plugins and MCP servers"),
  flags: turnFlags
}

export const doctor = Command.make("doctor", doctorInput, ({ connect = false, flags }) =>
  lazily(
    () => import("../doctor/doctor.ts"),
    ({ doctor }) => doctor(flags, connect)
  )
).pipe(
  Command.withDescription("Say what is configured and what is wrong, and exit with 1 if anything is."),
  Command.withExamples([
    { command: "capstan doctor", description: "Look, and change nothing" },
    { command: "capstan doctor --connect", description: "See whether the model and MCP servers answer" },
    { command: `capstan doctor --json | jq 'select(.status == "problem")'`, description: "Get only the problems" }
  ])
)
