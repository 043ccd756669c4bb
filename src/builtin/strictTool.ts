import * as Tool from "effect/ai/Tool"

/** `Tool.make` for a built-in, which names an argument that it does not know. Annotating a tool keeps its type. */
export const strictTool = ((...given: Parameters<typeof Tool.make>) =>
  Tool.make(...given).annotate(Tool.Strict, true)) as typeof Tool.make
