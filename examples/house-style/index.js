/**
 * A plugin as an npm package. Hosts read `capstan-plugin.toml`, and import this file only once an agent needs it.
 * `capstan plugins check --write` writes that manifest from the builder below.
 */
import { Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin } from "effect-capstan"

// An operator sets these under [plugins.house-style] in config.toml. A wrong one fails at start-up.
const Config = Plugin.config(
  Schema.Struct({
    avoid: Schema.Array(Schema.String),
    "max-words": Schema.optional(Schema.Int.check(Schema.isGreaterThan(0)))
  })
)

const Lint = Tool.make("style.lint", {
  description: "List the words of a draft that the house style avoids.",
  parameters: Schema.Struct({ draft: Schema.String }),
  success: Schema.Array(Schema.String)
}).annotate(Tool.Readonly, true)

const wordsOf = (text) => new Set(text.toLowerCase().match(/\p{L}+/gu))

export default Plugin.make("house-style", { requiresCapstan: ">=0.1" })
  .config(Config, { avoid: ["leverage", "synergy"] })
  .promptFragment("house-style", "Write plainly, and lint a draft before you send it.")
  .tool(Lint, ({ draft }) =>
    Config.useSync(({ avoid }) => avoid.filter((word) => wordsOf(draft).has(word.toLowerCase())))
  )
  // With no limit in its config, the pack adds nothing to a session.
  .sessionPack("length", ({ config: { "max-words": most } }) =>
    most === undefined ? undefined : { residents: { length: `No answer may be over ${most} words.` } }
  )
