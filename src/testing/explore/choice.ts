/** Even choices that shrink towards the first. */
import * as Arbitrary from "effect/Arbitrary"
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"

/** A whole number from 0 to `most`. */
export const upTo = (most: number): Arbitrary.Arbitrary<number> =>
  Arbitrary.schema(Schema.Literals(Arr.range(0, most)), {
    shrink: (value) => (value > 0 ? Arr.range(0, value - 1) : [])
  })

export const elementOf = <A>(values: ReadonlyArray<A>) =>
  Arbitrary.map(upTo(values.length - 1), (index) => values[index]!)

/** Name a choice twice to make it twice as likely. */
export const oneOf = <A>(...choices: ReadonlyArray<Arbitrary.Arbitrary<A>>): Arbitrary.Arbitrary<A> =>
  Arbitrary.flatMap(elementOf(choices), (choice) => choice)
