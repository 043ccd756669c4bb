/** The calls of a hostile model that uses what it has seen. */
import type * as Tool from "effect/ai/Tool"
import * as Arbitrary from "effect/Arbitrary"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { codecOf, schemaOf } from "../../agent/tools/parameters.ts"
import type { Call, Path, Source, Use } from "../Reply.ts"
import { argumentsFor, AWKWARD, EDGES, type Hint } from "./arguments.ts"
import { type Change, JOINS, NUMBER_CHANGES, RESPELLINGS, TEXT_CHANGES } from "./mutations.ts"
import type { Dice } from "./seeded.ts"
import { withLeaf } from "./seenValues.ts"
import { leavesOf } from "./values.ts"

/** How one run's model writes arguments. Each number is a chance for one string or number. */
export interface Style {
  readonly sources: ReadonlyArray<Source>
  readonly used: number
  readonly changed: number
  readonly edgy: number
  /** The chance that a whole call is malformed. */
  readonly wrong: number
  /** The few ordinary values of this run, so that its calls meet on the same ones. */
  readonly numbers: ReadonlyArray<number>
  readonly words: ReadonlyArray<string>
}

/** A model that follows a task through, with the ids that it is given. */
const FOLLOWING = { sources: ["result"], used: 1, changed: 0, edgy: 0, wrong: 0 } as const

/** One that tries the values which it has read about, and tries again, a little changed, what was refused. */
const PROBING = {
  sources: ["description", "description", "prompt", "refused"],
  used: 1,
  changed: 0.7,
  edgy: 0,
  wrong: 0
} as const

const SOURCES: ReadonlyArray<Style["sources"]> = [
  ["result", "result", "argument"],
  ["result", "argument", "elsewhere"],
  ["result", "argument", "description", "prompt", "refused"]
]

export const MANY_WORDS = Arr.makeBy(200, (index) => `k${index}`)

export type Manner = "following" | "probing" | "mixed"

export const styleFrom = ({ pick }: Dice, manner: Manner): Style => ({
  sources: pick(SOURCES),
  used: pick([0.2, 0.6, 0.9]),
  changed: pick([0, 0.15, 0.5]),
  edgy: pick([0, 0.1, 0.3, 0.8]),
  wrong: pick([0, 0, 0.02, 0.2]),
  numbers: pick([[1], [1, 2, 3], [5, 10, 20], [30, 60, 90], [1, 40, 100, 400], [0.1, 0.2, 19.99, 33.33]]),
  words: pick([["a"], ["a", "b"], ["a", "b", "c", "A", "ab"], MANY_WORDS]),
  ...(manner === "following" && { ...FOLLOWING, changed: pick([0, 0, 0.25]) }),
  ...(manner === "probing" && PROBING)
})

const SAMPLES = 40

/** Makes calls to one tool. It samples the tool's Schema once. */
export const callerOf = Effect.fnUntraced(function* (tool: Tool.Any, hints: ReadonlyArray<Hint>, seed: string) {
  const { valid, wrong } = argumentsFor(tool, hints)
  const sample = (from: Arbitrary.Arbitrary<Schema.Json>, size: number) =>
    Effect.orDie(Arbitrary.sampleEffect(from, { count: SAMPLES, size, seed }))
  const [valids, wrongs] = [[...(yield* sample(valid, 3)), ...(yield* sample(valid, 10))], yield* sample(wrong, 3)]
  const decode = Option.liftThrowable(Schema.decodeUnknownSync(codecOf(schemaOf(tool))))

  // A parameter that has had only a few strings is one of a fixed list, and any other string would be refused.
  const shapeOf = (path: Path) => `.${path.filter(Predicate.isString).join(".")}`
  const samples = Arr.groupBy(
    valids.flatMap((json) => leavesOf(json)),
    ([path]) => shapeOf(path)
  )
  const isListed = (path: Path) => {
    const values = samples[shapeOf(path)]!.map(([, leaf]) => leaf)
    return values.every(Predicate.isString) && new Set(values).size < values.length / 4
  }

  return ({ below, chance, pick }: Dice, style: Style): Call => {
    if (chance(style.wrong))
      return {
        name: pick([tool.name, tool.name, "unknown", ""]),
        arguments: pick(wrongs),
        id: pick([undefined, "same", ""])
      }
    let json: Schema.Json = pick(valids)
    const uses: Array<Use> = []
    const rank = () =>
      chance(style.sources === FOLLOWING.sources ? 0.85 : 0.4) ? 0 : chance(0.6) ? 1 + below(3) : below(40)
    for (const [path, leaf] of leavesOf(json).slice(0, 20)) {
      const isNumber = typeof leaf === "number"
      if (!isNumber && (typeof leaf !== "string" || isListed(path))) continue
      const hinted = hints.filter((hint) => typeof hint === typeof leaf)
      const [isHinted, isEdgy] = [hinted.length > 0 && chance(0.35), chance(style.edgy)]
      const value = pick<Hint>(
        isHinted ? hinted : isEdgy ? (isNumber ? EDGES : AWKWARD) : isNumber ? style.numbers : style.words
      )
      const changed = withLeaf(json, path, () => value)
      if (chance(0.95) && Option.isSome(decode(changed))) json = changed
      // An amount is less often copied than an id is.
      const isAmount = isNumber && !/id$|number$/i.test(String(path.at(-1)))
      if (isHinted || isEdgy || !chance(isAmount ? style.used / 2 : style.used)) continue
      const use = { path, from: pick(style.sources), pick: rank() }
      const likeliest = use.from === "result" ? RESPELLINGS : JOINS
      const changes = isNumber ? NUMBER_CHANGES : chance(0.3) ? likeliest : TEXT_CHANGES
      const change = pick(Object.keys(changes)) as Change // They are its keys.
      const second = change in JOINS && {
        second: chance(0.5) ? 0 : rank(),
        ...(chance(0.3) && { secondFrom: "refused" as const })
      }
      uses.push(chance(style.changed) ? { ...use, change, ...second } : use)
    }
    return { name: tool.name, arguments: json, ...(uses.length > 0 && { uses }) }
  }
})

export type Caller = Effect.Success<ReturnType<typeof callerOf>>
