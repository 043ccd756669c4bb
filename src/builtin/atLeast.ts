import * as Schema from "effect/Schema"

/** A whole number, for a config or a tool's parameter. */
export const atLeast = (least: number) => Schema.Int.check(Schema.isGreaterThanOrEqualTo(least))
