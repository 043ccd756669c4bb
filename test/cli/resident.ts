/** A process that runs one command after another, so that its modules are loaded once. `warm.ts` drives it. */
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import { on } from "node:events"
import { conclude } from "../../src/cli/outcome.ts"
import { program } from "../../src/cli/program.ts"

const { debug, info, log } = console

process.on("disconnect", () => process.exit())

for await (const [{ args, cwd, env }] of on(process, "message")) {
  process.chdir(cwd)
  for (const name of Object.keys(process.env)) delete process.env[name]
  Object.assign(process.env, env)
  Object.assign(console, { debug, info, log })
  const output = { stdout: "", stderr: "" }
  for (const name of ["stdout", "stderr"])
    process[name].write = (text, done) => ((output[name] += text), done?.(), true)
  const running = Effect.provideService(program(args), ConfigProvider.ConfigProvider, ConfigProvider.fromEnv())
  const status = conclude(await Effect.runPromiseExit(running))
  process.send({ status, ...output })
}
