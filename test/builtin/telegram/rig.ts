import { Clock, ConfigProvider, Duration, Effect, Layer, Logger, Redacted } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { askUser, telegram } from "effect-capstan/builtin"
import { Router } from "effect-capstan/channel"
import { textOf } from "effect-capstan/core"
import { MemoryTapeStore, readTape, TapeStore } from "effect-capstan/tape"
import { it, vi } from "vitest"
import { asking, bank } from "../../agent/family.ts"
import { scripted } from "../../harness.ts"
import { botApi, TOKEN } from "./botApi.ts"

export const [ADA, BOB, EVE, GROUP] = [1, 2, 666, -100]

/** A clock that runs fast, so that Telegram's rates take little time. A sleep never ends early. */
const hurried = (speed) => {
  const real = Clock.Clock.defaultValue()
  const now = () => Math.floor(performance.now() * speed)
  const until = (end) =>
    Effect.suspend(() =>
      now() >= end ? Effect.void : Effect.andThen(real.sleep(Duration.millis((end - now()) / speed + 1)), until(end))
    )
  return Object.assign(Object.create(real), {
    currentTimeMillisUnsafe: now,
    currentTimeMillis: Effect.sync(now),
    sleep: (duration) => Effect.suspend(() => until(now() + Duration.toMillis(duration)))
  })
}

/** Waits until the assertion passes. */
export const soon = (assertion) => Effect.promise(() => vi.waitFor(assertion, { timeout: 20_000, interval: 5 }))

export const echo = ({ messages }) => `re: ${textOf(messages.at(-1).content)}`

/** A test with a fake Bot API and a store. Each `open` is a new process on them. */
export const withBot = (name, { script = echo, plugins = [], speed = 50, ...settings }, body) =>
  it.concurrent(name, ({ expect }) => {
    const clock = hurried(speed)
    return Effect.gen(function* () {
      const api = yield* botApi(clock.currentTimeMillisUnsafe)
      const [model, store, logs, { done, plugin }] = [scripted(script), yield* MemoryTapeStore.make, [], bank()]
      const agents = [Agent.make({ name: "a", plugins: [plugin, asking, askUser, ...plugins] })]
      const open = ({ env = {}, wrap = (same) => same, limits, ...more } = {}) => {
        const own = { token: Redacted.make(TOKEN), users: [ADA, BOB], groups: [GROUP], ...settings, ...more }
        return Effect.provide(
          Router.layer({ limits }).pipe(
            Layer.provide(
              Capstan.layer({ agents, plugins: [telegram], config: { telegram: { apiRoot: api.root, ...own } } })
            ),
            Layer.provide([model.layer, Layer.succeed(TapeStore, wrap(store))]),
            Layer.provide(ConfigProvider.layer(ConfigProvider.fromEnv({ env }))),
            Layer.provide(Logger.layer([Logger.map(Logger.formatSimple, (line) => void logs.push(line))]))
          )
        )
      }
      yield* Effect.gen(() =>
        body({
          ...{ api, expect, logs, open, store, paid: done, requests: model.requests },
          run: (steps, options) => open(options)(Effect.isEffect(steps) ? steps : Effect.gen(steps)),
          shows: (chat, ...texts) => soon(() => expect(api.texts(chat)).toEqual(texts)),
          taken: soon(() => expect(api.unconfirmed()).toBe(0)),
          tape: (session) => Effect.provideService(readTape({ namespace: "default", session }), TapeStore, store)
        })
      )
      expect(api.refused.filter((why) => !/not found|not modified|invalid file_id/.test(why))).toEqual([])
    }).pipe(Effect.scoped, Effect.provideService(Clock.Clock, clock), Effect.runPromise)
  })
