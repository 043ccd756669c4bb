import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Ref from "effect/Ref"
import * as Schema from "effect/Schema"
import { Plugin, Surfaces } from "../../plugin/index.ts"
import { AgentRuntime, Environment } from "../../stage/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { commandOf, grantStarted, type Started } from "./commands.ts"
import { judge } from "./edits.ts"
import { type Survey, survey } from "./survey.ts"

const NAME = "skills"

const Folders = Schema.Array(Schema.NonEmptyString)

export const Config = Plugin.config(
  Schema.Struct({
    /** Folders that other agents read too. They come before the user's. */
    sharedDirs: Folders,
    userDirs: Folders,
    /** Relative to the workspace. */
    workspaceDirs: Folders,
    /** Whether to look for `workspaceDirs` in each folder up to the repository's root too. */
    repository: Schema.Boolean,
    /** A trust store's file, or whether the workspace is trusted. */
    trust: Schema.Union([Schema.Boolean, Schema.NonEmptyString])
  })
)

/** Skills are read once, before any turn, so nothing that a turn writes changes what they grant. */
class Surveyed extends Context.Service<Surveyed, Ref.Ref<Survey>>()("effect-capstan/skills/Surveyed") {}
const surveyed = Surveyed.use(Ref.get)

class Starts extends Context.Service<Starts, Started>()("effect-capstan/skills/Starts") {}

const command = Effect.map(Effect.all([Surveyed, Starts]), ([ref, started]) =>
  commandOf(
    Effect.map(Ref.get(ref), ({ skills }) => skills),
    started
  )
)

const open = Effect.gen(function* () {
  const packs = yield* (yield* AgentRuntime).contributions(Surfaces.sessionPack)
  if (!packs.some(({ plugin }) => plugin === NAME)) return
  yield* Ref.set(yield* Surveyed, yield* survey(yield* Config))
})

/**
 * A plugin that gives an agent skills, which are folders with a `SKILL.md`. It reads those that plugins add, then its
 * config's `userDirs`, then the workspace's, and the later wins a name. If there are any, a session gets their
 * catalogue and the tools `skills.load` and `skills.read`.
 */
export const skills: BuiltIn = Plugin.make(NAME)
  .config(Config, {
    sharedDirs: [],
    userDirs: [],
    workspaceDirs: [".agents/skills", ".capstan/skills"],
    repository: false,
    trust: false
  })
  .requires(Environment)
  .use(Layer.effect(Surveyed, Ref.make<Survey>({ pack: undefined, skills: new Map(), trusted: [] })))
  .use(Layer.sync(Starts, () => new Map()))
  .lifespan("survey", open, { priority: Number.MIN_SAFE_INTEGER })
  .sessionPack(NAME, () => Effect.map(surveyed, ({ pack }) => pack))
  .contribute(Surfaces.slashCommand, NAME, command, { givesWay: true })
  .reminderProvider("started", ({ prompt }) => Starts.use((started) => grantStarted(started, prompt)))
  .guard("edits", (action) => Effect.flatMap(surveyed, ({ trusted }) => judge(action, trusted)))
