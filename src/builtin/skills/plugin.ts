import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Ref from "effect/Ref"
import * as Schema from "effect/Schema"
import { Plugin, Surfaces } from "../../plugin/index.ts"
import { AgentRuntime, Environment } from "../../stage/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { judge } from "./edits.ts"
import { type Survey, survey } from "./survey.ts"

const NAME = "skills"

export const Config = Plugin.config(
  Schema.Struct({
    userDirs: Schema.Array(Schema.NonEmptyString),
    /** A trust store's file, or whether the workspace is trusted. */
    trust: Schema.Union([Schema.Boolean, Schema.NonEmptyString])
  })
)

/** Skills are read once, before any turn, so nothing that a turn writes changes what they grant. */
class Surveyed extends Context.Service<Surveyed, Ref.Ref<Survey>>()("effect-capstan/skills/Surveyed") {}
const surveyed = Surveyed.use(Ref.get)

const open = Effect.gen(function* () {
  const packs = yield* (yield* AgentRuntime).contributions(Surfaces.sessionPack)
  if (!packs.some(({ plugin }) => plugin === NAME)) return
  const { userDirs, trust } = yield* Config
  yield* Ref.set(yield* Surveyed, yield* survey(userDirs, trust))
})

/**
 * `SKILL.md` folders: those on the `skills` surface, then those in its config's `userDirs`, then the workspace's, the
 * later winning a name. Where there are any, a session has their catalogue, `skills.load` and `skills.read`.
 */
export const skills: BuiltIn = Plugin.make(NAME)
  .config(Config, { userDirs: [], trust: false })
  .requires(Environment)
  .use(Layer.effect(Surveyed, Ref.make<Survey>({ pack: undefined, names: [], trusted: [] })))
  .lifespan("survey", open, { priority: Number.MIN_SAFE_INTEGER })
  .sessionPack(NAME, () => Effect.map(surveyed, ({ pack }) => pack))
  .guard("edits", (action) => Effect.flatMap(surveyed, ({ trusted }) => judge(action, trusted)))
