import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Plugin, type SlashCommand } from "../../plugin/index.ts"
import { Environment } from "../../stage/index.ts"
import { TapeStore } from "../../tape/index.ts"
import { type BuiltIn, givingWay } from "../BuiltIn.ts"
import { Journal } from "../fs/Journal.ts"

/** The sidecar that holds what each file was before a change. */
export const CHANGES = "undo-changes"

const Config = Plugin.config(Schema.Struct({ keyFile: Schema.optionalKey(Schema.NonEmptyString) }))

const changes = Effect.promise(() => import("./changes.ts"))
const commands = Effect.promise(() => import("./commands.ts"))

/** The same key. It is only for `fs`, so the plugin's type does not name it. */
const journal = Context.Service<never, Journal["Service"]>(Journal.key)

const makeJournal = Effect.gen(function* () {
  const [{ keyFile }, { workspace }] = [yield* Config, yield* Environment]
  return Journal.of((change) =>
    keyFile === undefined ? Effect.succeed("") : Effect.flatMap(changes, ({ save }) => save(change, workspace, keyFile))
  )
})

export type Input = Parameters<SlashCommand["run"]>[0]

const run = (name: "undo" | "rewind") => (input: Input) =>
  Effect.flatMap(Effect.all([commands, Config]), ([all, { keyFile }]) => all[name](input, keyFile))

/** `undo`, with the host's default for its config. */
export const undoWith = (defaults: typeof Config.Service): BuiltIn =>
  givingWay(
    Plugin.make("undo")
      .requires(Environment)
      .requires(TapeStore)
      .config(Config, defaults)
      .sidecar(CHANGES)
      .provide(journal, Layer.effect(journal, makeJournal))
      .slashCommand("undo", run("undo"), { description: "Take back the last turn, and its changes to files" })
      .slashCommand("rewind", run("rewind"), { description: "List the turns, or take back one and all after it" })
  )

/**
 * A plugin with the slash commands `/undo` and `/rewind`, which take back turns and what the `fs` tools changed in
 * them. Copies of files are saved only if its config has a `keyFile` to encrypt them with.
 */
export const undo: BuiltIn = undoWith({})
