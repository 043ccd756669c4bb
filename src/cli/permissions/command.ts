/** What `/permissions` does. */
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { InvalidInput } from "../../core/Errors.ts"
import type { SlashInput } from "../../plugin/values.ts"
import type { TapeStore } from "../../tape/TapeStore.ts"
import type { ConfigFile } from "../config/configFile.ts"
import { save } from "../onboard/save.ts"
import { exactText } from "../render/text.ts"
import { Rules } from "./Rules.ts"

interface Listed {
  readonly rule: string
  /** The heading that it stands under. */
  readonly source: string
  /** It gives anything more that the person should know. */
  readonly remove: Effect.Effect<string, unknown>
}

const LISTS = { allow: "Allowed", "allow-after-secrets": "Allowed after secrets were read", ask: "Asked about" }

const tableIn = (keys: ConfigFile) => keys.plugins?.["permissions"] ?? {}
const listIn = (keys: ConfigFile, key: string) => [tableIn(keys)[key]].flat().filter(Predicate.isString)

/** Of two files that have the same list, only the first counts. */
const configured = ({ files, settings, withdrawn }: Rules["Service"]) =>
  Object.entries(LISTS).flatMap(([key, words]) => {
    const file = settings.files.find(({ keys }) => key in tableIn(keys))
    if (file === undefined) return []
    const remove = Effect.fnUntraced(
      function* (rule: string) {
        const { backup } = yield* save(file.base, (keys) => {
          const permissions = { ...tableIn(keys), [key]: listIn(keys, key).filter((each) => each !== rule) }
          return { plugins: { ...keys.plugins, permissions } }
        })
        withdrawn.add(`${key}:${rule}`)
        return backup === undefined ? "" : `\nThe file as it was is in ${backup}`
      },
      Effect.provideService(FileSystem, files)
    )
    return [...new Set(listIn(file.keys, key))]
      .filter((rule) => !withdrawn.has(`${key}:${rule}`))
      .map((rule): Listed => ({ rule, source: `${words}, by ${file.path}`, remove: remove(rule) }))
  })

const shown = (all: ReadonlyArray<Listed>) =>
  all.flatMap(({ rule, source }, at) => [
    ...(source === all[at - 1]?.source ? [] : [`${source}:`]),
    `${at + 1}. ${exactText(rule)}`
  ])

const refuse = (message: string) => new InvalidInput({ message })

export const permissionsCommand = Effect.fnUntraced(function* ({
  argument,
  session
}: SlashInput): Effect.fn.Return<string, unknown, TapeStore> {
  const rules = Option.getOrUndefined(yield* Effect.serviceOption(Rules))
  if (rules === undefined) return yield* refuse("Rules are kept only for capstan chat and capstan run.")
  const added = (yield* rules.list(session)).map((saved): Listed => ({
    rule: saved.rule,
    source: `Always allowed in this ${saved.session === undefined ? "workspace" : "session"}`,
    remove: Effect.as(rules.remove(saved), "")
  }))
  const all = [...added, ...configured(rules)]
  if (argument === "") {
    const { permission, plugins } = rules.settings
    const mode = [permission, plugins.config["permissions"]?.["mode"]].find(Predicate.isString) ?? "ask"
    const end =
      all.length > 0 ? "Remove one with /permissions remove NUMBER." : 'There are no rules. "Always" adds one.'
    return [`The mode is ${mode}.`, ...shown(all), end].join("\n")
  }

  const wanted = /^(?:remove|rm)\s+(.+)$/is.exec(argument)?.[1]
  if (wanted === undefined) return yield* refuse("Write /permissions, or /permissions remove and a number or a rule.")
  const chosen = all.filter(({ rule }, at) => wanted === rule || wanted === `${at + 1}`)
  if (chosen.length === 0) return yield* refuse(`There is no rule ${wanted}. /permissions lists them.`)
  const reports = yield* Effect.forEach(chosen, ({ remove, rule, source }) =>
    Effect.map(
      remove,
      (more) => `Removed ${exactText(rule)} (${source.replace(/^./, (first) => first.toLowerCase())}).${more}`
    )
  )
  return reports.join("\n")
})
