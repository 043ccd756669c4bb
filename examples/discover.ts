/**
 * Finds the plugins that are installed in the current project, and imports none of them. Try it after an
 * `npm install` of `house-style`.
 */
import { Effect } from "effect"
import { loadPlugins } from "effect-capstan/plugin"

// An installed package is arbitrary code, so a server names those that it accepts. The rest are skipped.
const plugins = await Effect.runPromise(loadPlugins({ installed: ["."], enabled: ["house-style"] }))

for (const { plugin, surface, name } of plugins.contributions) console.log(`${plugin}: ${surface} ${name}`)
