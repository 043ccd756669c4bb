/** Effect's own server, which speaks revision 2026-07-28 alone. Run as a program, it uses standard input and output. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as McpSchema from "effect/ai/McpSchema"
import * as McpServer from "effect/ai/McpServer"
import * as Tool from "effect/ai/Tool"
import * as Toolkit from "effect/ai/Toolkit"

const Greet = Toolkit.make(
  Tool.make("greet", {
    success: Schema.String,
    failure: McpSchema.InputRequired,
    dependencies: [McpSchema.McpRequestContext]
  })
)
const params = { message: "Who?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } }
const greet = () =>
  McpSchema.McpRequestContext.use(({ inputResponses, requestState }) =>
    inputResponses?.who
      ? Effect.succeed(`${requestState} ${inputResponses.who.content.name}`)
      : Effect.fail(
          new McpSchema.InputRequired({
            inputRequests: { who: { method: "elicitation/create", params } },
            requestState: "Hello"
          })
        )
  )

export const stateless = (serve, options = {}) =>
  McpServer.toolkit(Greet).pipe(
    Layer.provide(Greet.toLayer({ greet })),
    Layer.provide(
      serve({ name: "s", version: "1", instructions: "Be kind.", protocols: [McpProtocol.v2026_07_28], ...options })
    )
  )

if (process.argv[1] === import.meta.filename) {
  const NodeStdio = await import("@effect/platform-node/NodeStdio")
  Effect.runFork(Layer.launch(Layer.provide(stateless(McpServer.layerStdio), NodeStdio.layer)))
}
