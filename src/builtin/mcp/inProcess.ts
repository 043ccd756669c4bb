/** A connection to a server in this process. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as McpTest from "effect/ai/McpTest"
import { errorJson } from "../../core/index.ts"
import type { InProcessServer } from "../../plugin/index.ts"
import { type Connection, Trouble } from "./Connection.ts"

const refused = ({ message }: { readonly message: string }) => new Trouble({ message, isRefusal: true })

/** `McpTest` is Effect's in-memory transport: the whole protocol, with queues for pipes. */
export const connectInProcess = ({ registrations, services }: InProcessServer) =>
  McpTest.makeClient(registrations, { protocols: [McpProtocol.v2025_11_25] }).pipe(
    Effect.updateContext((around: Context.Context<Scope.Scope>) =>
      Context.add(services, Scope.Scope, Context.get(around, Scope.Scope))
    ),
    Effect.map((client): Connection => ({
      list: Effect.mapBoth(client.listTools(), {
        onSuccess: ({ tools }) => ({ tools, malformed: [] }),
        onFailure: refused
      }),
      ping: Effect.void,
      // The client's own span would tell an error's words.
      call: ({ name }, args) =>
        Effect.withTracerEnabled(Effect.mapError(client.callTool({ name, arguments: args }), refused), false)
    })),
    Effect.catchCause((cause) => Effect.fail(new Trouble({ message: errorJson(Cause.squash(cause)).message })))
  )
