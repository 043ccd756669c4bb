/** `/model`: what there is to choose from, and whether a choice is known. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { InvalidInput } from "../../core/Errors.ts"
import { didYouMean } from "../../core/text/nearest.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { providerOf } from "../model/build.ts"
import { matching, numbered } from "./choices.ts"
import { type Conversation, tapeOf } from "./Conversation.ts"

const refuse = (message: string) => new InvalidInput({ message })

const isSameProvider = (a: string, b: string) => providerOf(a) === providerOf(b)

const idOf = (spec: string) => spec.slice(spec.indexOf(":") + 1).trim()

export const modelCommand = (conversation: Conversation) => {
  const { models } = conversation
  const first = models.chosen()
  const ofPlugins = Effect.map(
    Effect.suspend(() => Capstan.modelOptions(tapeOf(conversation))),
    (options) =>
      new Map(
        options.models.map((each) => [models.specOf(each.id), [each.name, each.description].filter(Boolean).join(": ")])
      )
  )
  /** Each model with its description, in an order that choosing one of them does not change. */
  const offers = Effect.gen(function* () {
    const about = yield* ofPlugins
    const served = yield* Effect.forEach(Arr.dedupeWith(models.used(), isSameProvider), models.offeredBeside)
    for (const spec of [first, ...served.flat(), ...models.used()]) about.set(spec, about.get(spec) ?? "")
    return about
  })
  const choices = Effect.map(offers, (about) => [...about.keys()])

  const list = Effect.map(offers, (about) => ({
    rows: [...about].map((row, at) => [...numbered(at, row[0] === models.chosen()), ...row]),
    text: "Switch with /model and a number, or any PROVIDER:ID."
  }))

  const choose = Effect.fnUntraced(function* (argument: string) {
    const id = /^\d+$/.test(argument) ? matching(yield* choices, argument) : argument
    if (id === undefined) return yield* refuse(`There is no model ${argument}. /model lists them.`)
    const spec = models.specOf(id)
    // An id may hold a colon, as `qwen3:8b` does, but then the server or a plugin knows it.
    if (spec !== id && id.includes(":") && !(yield* choices).includes(spec)) {
      const [provider = ""] = id.split(":")
      const advice =
        didYouMean(provider, models.providers) ||
        didYouMean(spec, yield* choices) ||
        ` There are: ${models.providers.join(", ")}.`
      return yield* refuse(`Unknown provider "${provider}".${advice} If all of it is a model's id, write ${spec}`)
    }
    yield* models.choose(spec)
    const text = `The next turn uses ${spec}.`
    if ((yield* ofPlugins).has(spec) || !models.canList(spec)) return { text }
    // A server may take an alias that it does not list, so this is only a warning.
    const ids = (yield* models.offeredBeside(spec)).map(idOf)
    if (ids.length === 0) return { text: `${text} Its server gave no list of models, so the name is not checked.` }
    if (ids.includes(idOf(spec))) return { text }
    return { text: `${text} Its server does not list that model, so the turn may fail.${didYouMean(idOf(spec), ids)}` }
  })

  return {
    takes: "[MODEL]",
    description: "List the models, or use another from the next turn",
    choices,
    run: (argument: string) => (argument === "" ? list : choose(argument))
  }
}
