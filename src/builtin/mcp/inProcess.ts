/** A connection to a server in this process. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as McpSchema from "effect/ai/McpSchema"
import * as McpTest from "effect/ai/McpTest"
import { errorJson } from "../../core/index.ts"
import type { InProcessServer } from "../../plugin/index.ts"
import { type Connection, type Fields, fieldsOf, Trouble } from "./Connection.ts"
import { makeCalls } from "./incoming.ts"

type Method = (params: never) => Effect.Effect<unknown, { readonly message: string }>

/** `McpTest` is Effect's in-memory transport: the whole protocol, with queues for pipes. */
export const connectInProcess = Effect.fnUntraced(
  function* ({ registrations, services }: InProcessServer) {
    const client = yield* Effect.updateContext(
      McpTest.makeClient(registrations, { protocols: [McpProtocol.v2025_11_25] }),
      (around: Context.Context<Scope.Scope>) => Context.add(services, Scope.Scope, Context.get(around, Scope.Scope))
    )
    const calls = makeCalls()
    yield* Queue.take(client.notifications).pipe(
      Effect.flatMap(({ method, payload }) => calls.notice(method, fieldsOf(payload))),
      Effect.forever,
      Effect.forkScoped
    )
    const methods: Readonly<Record<string, Method>> = {
      "tools/list": client.listTools,
      "tools/call": client.callTool,
      "prompts/list": client.listPrompts,
      "prompts/get": client.getPrompt,
      "resources/list": client.listResources,
      "resources/templates/list": client.listResourceTemplates,
      "resources/read": client.readResource
    }
    const send = (method: string, params: Fields) => {
      const { successSchema } = McpSchema.ClientRequestRpcs.requests.get(method)!
      // The server checks the parameters. Its result is an object, whose Schema needs no services.
      const encode = Schema.encodeUnknownEffect(Schema.toCodecJson(successSchema as Schema.Codec<unknown>))
      return Effect.flatMap(methods[method]!(params as never), encode).pipe(
        Effect.mapBoth({
          onSuccess: (result) => result as Fields,
          onFailure: ({ message }) => new Trouble({ message, isRefusal: true })
        }),
        // The client's own span would tell an error's words.
        Effect.withTracerEnabled(false)
      )
    }
    const { resources, resourceTemplates } = client.server
    const connection: Connection = {
      capabilities: {
        tools: {},
        prompts: {},
        ...(resources.length + resourceTemplates.length > 0 && { resources: {} })
      },
      instructions: undefined,
      ping: Effect.void,
      request: ({ method, params = {} }, listener) =>
        calls.during(listener, (_meta) => send(method, { ...params, _meta })),
      watch: calls.watch
    }
    return connection
  },
  Effect.catchCause((cause) => Effect.fail(new Trouble({ message: errorJson(Cause.squash(cause)).message })))
)
