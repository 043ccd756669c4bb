import * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"

/** `Tool.make` for a built-in, which names an argument that it does not know. Annotating a tool keeps its type. */
export const strictTool = ((...given: Parameters<typeof Tool.make>) =>
  Tool.make(...given).annotate(Tool.Strict, true)) as typeof Tool.make

/** A tool that is made from its plugin's config, so that its description can state the limits that are in force. */
export const configured = <Config, R, T extends Tool.Any & { readonly successSchema: typeof Schema.String }>(
  config: Effect.Effect<Config, never, R>,
  toolOf: (config: Config) => T,
  handler: (
    parameters: Tool.Parameters<T>,
    context: Toolkit.HandlerContext<T>
  ) => Effect.Effect<string, unknown, unknown>
) => Effect.map(config, (values) => ({ tool: toolOf(values), handler }))
