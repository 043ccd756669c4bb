/** The support desk, killed when a refund is in the books and not yet on the tape. */
import { Effect, Layer } from "effect"
import { Orders } from "../../examples/support-desk/Orders.ts"

const real = Orders.layer
const die = Effect.sync(() => process.kill(process.pid, "SIGKILL"))
const dying = (orders) => ({ ...orders, refund: (...args) => Effect.andThen(orders.refund(...args), die) })
Object.assign(Orders, { layer: (file) => Layer.provide(Layer.effect(Orders, Orders.useSync(dying)), real(file)) })

await import("../../examples/support-desk/main.ts")
