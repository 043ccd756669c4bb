/** What `capstan onboard` does. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import { isDeepStrictEqual } from "node:util"
import { errorJson } from "../../core/Errors.ts"
import { onboard as gather } from "../../plugin/acquire.ts"
import type { Ask } from "../../plugin/Ask.ts"
import { type Configs, overlayConfigs } from "../../plugin/config.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import { aboutKey } from "../model/key.ts"
import { load, loadAgent } from "../plugins/load.ts"
import { oneLine } from "../render/text.ts"
import { type Given } from "../config/setting.ts"
import { type Flags, pathOf, resolveSettings, type Settings } from "../config/settings.ts"
import { print } from "../terminal.ts"
import { probe } from "../model/probe.ts"
import { chooseModel } from "../model/build.ts"
import { canAsk, makeAsk } from "./ask.ts"
import { type Picked, pickModel } from "./pickModel.ts"
import { save } from "./save.ts"

/** It has the `kind` of what went wrong, and so the exit status that a run would have. */
export class NotWritten extends Data.TaggedError("NotWritten")<{ readonly message: string; readonly kind: string }> {}

const [RETRY, WRITE, LEAVE] = ["Change the model or the base URL", "Write the config anyway", "Leave"] as const

const unasked = { model: undefined, baseUrl: undefined }

/** What a flag or a variable gave. */
const answered = (given: Given | undefined) => (given?.base === "." ? given.value : undefined)

/** The keys that a plugin's questions changed. The rest may be a workspace's, or the CLI's own. */
const changesIn = (gathered: Configs, set: PluginSet) => {
  const { config = {} } = set["~from"].options
  const changed = Record.map(gathered, (keys, plugin) =>
    Record.filter(keys, (value, key) => !isDeepStrictEqual(value, config[plugin]?.[key]))
  )
  return Record.filter(changed, (keys) => !Record.isEmptyRecord(keys))
}

/** Tries models until one answers, or the person settles for one that does not. */
const settle = Effect.fnUntraced(function* (
  ask: Ask,
  settings: Settings,
  set: PluginSet,
  first: Picked,
  force: boolean
) {
  for (let picked = first; ; picked = yield* pickModel(ask, set, unasked, picked)) {
    yield* ask.say("Trying the model...")
    const tried = yield* Effect.result(probe({ ...settings, ...picked }, set))
    if (Result.isSuccess(tried)) return yield* Effect.as(ask.say(tried.success.map(oneLine).join(" ")), picked)
    const { kind, message } = errorJson(tried.failure)
    if (!force && !canAsk())
      return yield* new NotWritten({
        kind,
        message: `${message} Nothing was written. To write it anyway, add --force.`
      })
    yield* ask.say(oneLine(message))
    const next = force ? WRITE : yield* ask.choice("What now?", [RETRY, WRITE, LEAVE])
    if (next === WRITE) return picked
    if (next === LEAVE) return yield* new NotWritten({ kind, message: "Nothing was written." })
  }
})

export const onboard = Effect.fnUntraced(function* (flags: Flags, force: boolean) {
  const settings = yield* resolveSettings(flags)
  const { set } = yield* loadAgent(settings, load(settings, "existing"))
  const ask = yield* makeAsk
  const { files, home, sources } = settings
  const own = files.at(-1)?.keys ?? {}
  const given = { model: answered(sources.model), baseUrl: answered(sources["base-url"]) }
  const saved = { model: own.model || undefined, baseUrl: own["base-url"] || undefined }
  // With nobody to ask, a model is guessed only where a run would guess it.
  if (!canAsk()) yield* chooseModel({ model: given.model ?? saved.model, baseUrl: given.baseUrl ?? saved.baseUrl })

  const first = yield* pickModel(ask, set, given, saved)
  const changes = changesIn(yield* gather(set, ask), set)
  const { baseUrl, model = "" } = yield* settle(ask, settings, set, first, force)

  const named = settings.carried.flatMap(([name, value]) => (name === "plugin" ? [value] : []))
  const { backup, isChanged, path } = yield* save(home, ({ plugin = [], plugins }) => {
    const isNew = (name: string) => !plugin.some((value) => value === name || pathOf({ value, base: home }) === name)
    return {
      model,
      "base-url": baseUrl,
      ...(named.some(isNew) && { plugin: [...plugin, ...named.filter(isNew)] }),
      ...(!Record.isEmptyRecord(changes) && { plugins: overlayConfigs(plugins, changes) })
    }
  })

  const nearer = files.slice(0, -1).filter(({ keys }) => keys.model ?? keys["base-url"])
  const key = yield* aboutKey(model)
  const lines = [
    isChanged ? `Wrote ${path}, which only you can read.` : `${path} needed no change. Only you can read it.`,
    backup && `The file as it was is ${backup}.`,
    saved.baseUrl !== undefined && baseUrl === undefined && "It no longer has a base URL.",
    ...nearer.map((file) => `In this workspace, the model or base URL in ${file.path} comes first.`),
    key && `${key} Keys are read from variables, and never written.`,
    'Next: "capstan chat", or "capstan doctor" to check the rest.'
  ]
  yield* print(lines.flatMap((line) => (line ? [`${oneLine(line)}\n`] : [])).join(""))
})
