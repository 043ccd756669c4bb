/** The shops' own database. It stands for any system that takes an idempotency key, such as a payment provider. */
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Context, Data, Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import type { Customer } from "./users.ts"

/** Amounts are whole dollars. */
export interface Order {
  readonly id: number
  readonly item: string
  readonly price: number
  readonly refunded: number
}

export class CannotRefund extends Data.TaggedError("CannotRefund")<{ readonly message: string }> {}

const make = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  yield* sql`CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, shop, customer, item, price)`
  yield* sql`CREATE TABLE IF NOT EXISTS refunds (order_id, key, amount, PRIMARY KEY (order_id, key))`
  yield* sql`INSERT OR IGNORE INTO orders VALUES
    (1, 'acme', 'ada', 'Kettle', 40), (2, 'acme', 'ada', 'Espresso machine', 500),
    (3, 'acme', 'alan', 'Desk lamp', 60), (4, 'acme', 'sam', 'Armchair', 300), (5, 'globex', 'grace', 'Telescope', 900)`

  const of = ({ shop, name }: Customer["Service"]) =>
    sql<Order>`SELECT id, item, price, (SELECT total(amount) FROM refunds WHERE order_id = id) AS refunded
      FROM orders WHERE shop = ${shop} AND customer = ${name}`

  /** A second request with the same key succeeds, and pays nothing. */
  const refund = Effect.fn("Orders.refund")(function* (
    customer: Customer["Service"],
    { key, order, amount }: { readonly key: string; readonly order: number; readonly amount: number }
  ) {
    const found = (yield* of(customer)).find(({ id }) => id === order)
    if (!found) return yield* new CannotRefund({ message: `You have no order ${order}.` })
    const earlier = yield* sql`SELECT 1 FROM refunds WHERE order_id = ${order} AND key = ${key}`
    if (earlier.length > 0) return
    const left = found.price - found.refunded
    if (amount > left) return yield* new CannotRefund({ message: `Order ${order} has $${left} left to refund.` })
    yield* sql`INSERT INTO refunds VALUES (${order}, ${key}, ${amount})`
  }, sql.withTransaction)

  return { of, refund }
})

export class Orders extends Context.Service<Orders>()("desk/Orders", { make }) {
  static readonly layer = (filename: string) =>
    Layer.effect(Orders, make).pipe(Layer.provide(SqliteClient.layer({ filename })))
}
