import { expect, it } from "@effect/vitest"
import { ConfigProvider, Effect } from "effect"
import { telegram } from "effect-capstan/builtin"
import { loadPlugins, onboard } from "effect-capstan/plugin"
import { TOKEN } from "./botApi.ts"

/** A person who agrees, and types these lines. A blank one takes the default. */
const setUp = (saved, lines, env = {}) =>
  Effect.gen(function* () {
    const said = []
    const next = (_, byDefault?) => Effect.sync(() => lines.shift() || byDefault)
    const say = (text) => Effect.sync(() => void said.push(text))
    const set = yield* loadPlugins({ builtins: [telegram], config: { telegram: saved } })
    const gathered = yield* onboard(set, { confirm: () => Effect.succeed(true), secret: next, text: next, say })
    expect(lines).toEqual([])
    return { keys: gathered.telegram, said: said.join("\n") }
  }).pipe(Effect.provide(ConfigProvider.layer(ConfigProvider.fromEnv({ env }))))

it.effect("sets nothing up with nobody there", () =>
  Effect.gen(function* () {
    expect(yield* onboard(yield* loadPlugins({ builtins: [telegram] }))).toEqual({ telegram: {} })
  })
)

it.effect("asks again after a wrong answer, without quoting it", () =>
  Effect.gen(function* () {
    const { keys, said } = yield* setUp({}, ["hunter2", TOKEN, "@ada", TOKEN, "-5", "1, 2 2", "7", "-100"])
    expect(keys).toEqual({ token: TOKEN, users: [1, 2], groups: [-100] })
    expect(said).toMatch(/not a bot's[^]*not an id/)
    expect(said).not.toMatch(/hunter2|secret_part/)
  })
)

it.effect("keeps what is saved at a blank, and empties a list at none", () =>
  Effect.gen(function* () {
    const { keys } = yield* setUp({ token: TOKEN, users: [1, 2], groups: [-100], stream: false }, ["", "", "None"])
    expect(keys).toEqual({ token: TOKEN, users: [1, 2], groups: [], stream: false })
  })
)

it.effect("starts a first list on an empty line, since what is typed is added to a default", () =>
  Effect.gen(function* () {
    const lines = ["1", "-2"]
    const text = (_, byDefault = "") => Effect.sync(() => byDefault + (lines.shift() ?? ""))
    const ask = {
      confirm: () => Effect.succeed(true),
      secret: () => Effect.succeed(TOKEN),
      text,
      say: () => Effect.void
    }
    const gathered = yield* onboard(yield* loadPlugins({ builtins: [telegram] }), ask)
    expect(gathered.telegram).toMatchObject({ users: [1], groups: [-2] })
  })
)

it.effect("leaves a token that is in the variable there", () =>
  Effect.gen(function* () {
    const { keys } = yield* setUp({}, ["1", ""], { CAPSTAN_TELEGRAM_TOKEN: TOKEN })
    expect(keys).toEqual({ users: [1], groups: [] })
  })
)
