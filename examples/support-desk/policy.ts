/** What holds for every agent of every shop. */
import { Config, Effect, Layer, Schema } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import { Demo, Providers } from "effect-capstan/provider"
import { agents } from "./agents.ts"
import { script } from "./script.ts"
import { Customer } from "./users.ts"

/** For the shop acme these are ACME_MODEL, ACME_API_KEY and ACME_BASE_URL. */
const settings = Config.all({
  model: Config.String("MODEL").pipe(Config.withDefault(undefined)),
  apiKey: Config.Redacted("API_KEY").pipe(Config.withDefault(undefined)),
  baseUrl: Config.String("BASE_URL").pipe(Config.withDefault(undefined))
})

const shop = Plugin.make("shop")
  .perTurn(Customer)
  .systemPrompt("shop", () => Customer.useSync(({ shop }) => `You work for the shop ${shop}. Be brief, in plain text.`))
  .model("shop", () =>
    Effect.gen(function* () {
      const { model, ...options } = yield* Config.nested(settings, (yield* Customer).shop.toUpperCase())
      return model ? Providers.layer(model, options) : Demo.layer({ script })
    })
  )

export const policy = {
  everyAgent: [shop],
  spendingLimit: (shop: string) => ({ tokens: shop === "acme" ? 5_000_000 : 500_000, per: "day" as const }),
  redact: (text: string) => text.replaceAll(/\b\d(?:[ -]?\d){13,18}\b/g, "[card]")
}

export const Runtime = Capstan.layer({
  agents,
  ...policy,
  // A refund that the staff approve, days later and in another process, is still made for the customer who asked.
  restore: (caller, { namespace }) =>
    Layer.effect(
      Customer,
      Effect.map(Schema.decodeUnknownEffect(Schema.String)(caller), (name) => ({ shop: namespace, name }))
    )
})
