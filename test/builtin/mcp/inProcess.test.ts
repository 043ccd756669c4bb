import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Schema } from "effect"
import { McpServer, Toolkit } from "effect/ai"
import { Plugin } from "effect-capstan"
import { Echo, Pay } from "../../harness.ts"
import { having } from "./servers.ts"

const serving = (tool, handler) => {
  const toolkit = Toolkit.make(tool)
  return Layer.provide(McpServer.toolkit(toolkit), toolkit.toLayer({ [tool.name]: handler }))
}
const echo = Plugin.make("echo").mcpServer(
  "e",
  serving(Echo, ({ text }) => Effect.succeed(text))
)

it.effect("a loaded plugin's server is in force, apart from others, among its own plugin's services", () => {
  const Config = Plugin.config(Schema.Struct({ prefix: Schema.String }))
  const prefixed = Plugin.make("prefixed")
    .config(Config, { prefix: "> " })
    .mcpServer(
      "p",
      serving(Echo, ({ text }) => Config.useSync(({ prefix }) => prefix + text))
    )
  const pay = Plugin.make("pay").mcpServer(
    "pay",
    serving(Pay, () => Effect.die("the ledger's password"))
  )
  const broken = Plugin.make("broken").mcpServer("b", Layer.effectDiscard(Effect.die("No ledger.")))
  const { logs, offered, provide, use } = having({}, { loaded: [echo, prefixed, pay, broken] })
  return Effect.gen(function* () {
    expect(yield* offered).toEqual(["mcp.e.echo", "mcp.p.echo", "mcp.pay.pay"])
    expect(logs).toEqual([expect.stringMatching(/left out. No ledger/)])
    expect((yield* use("mcp.e.echo", { text: "a" })).content).toBe("a")
    expect((yield* use("mcp.p.echo", { text: "a" })).content).toBe("> a")
    expect((yield* use("mcp.e.echo", { text: 1 })).content).toMatch(/did not run/)
    const failed = yield* use("mcp.pay.pay", { amount: 1 })
    expect(failed).toMatchObject({ status: "error", content: expect.not.stringContaining("password") })
  }).pipe(provide)
})

it.effect("a server keeps no service of the turn that started it", () => {
  const User = Context.Reference("User", { defaultValue: () => "nobody" })
  const plugin = Plugin.make("who").mcpServer(
    "w",
    serving(Echo, () => User)
  )
  const { provide, use } = having({}, { loaded: [plugin] })
  return Effect.gen(function* () {
    expect((yield* Effect.provideService(use("mcp.w.echo", { text: "" }), User, "ada")).content).toBe("nobody")
  }).pipe(provide)
})

it.effect("config can switch a plugin's server off, and cannot take its alias", () =>
  Effect.gen(function* () {
    const { offered, provide } = having({ e: { enabled: false } }, { loaded: [echo] })
    expect(yield* provide(offered)).toEqual([])
    const { message } = yield* Effect.flip(having({ e: { command: "x" } }, { loaded: [echo] }).provide(Effect.void))
    expect(message).toMatch(/config and plugin "echo" both have the server "e"/)
  })
)
