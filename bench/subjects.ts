/** The subjects of the workloads: each contender, and some of them again with ten times the work. */
import { peers } from "./contenders/index.ts"

const TENFOLD = "-x10"

export const isTenfold = (subject: string) => subject.endsWith(TENFOLD)

/** Who does a subject's work, and how many times the workload's size that is. */
export const partsOf = (subject: string) =>
  isTenfold(subject) ? { name: subject.slice(0, -TENFOLD.length), scale: 10 } : { name: subject, scale: 1 }

export const withTenfold = (...names: ReadonlyArray<string>) => names.flatMap((name) => [name, name + TENFOLD])

/** The floor, every peer, and these forms of Capstan. */
export const everyoneAnd = (...capstans: ReadonlyArray<string>) => ({
  subjects: [...withTenfold("floor"), ...Object.keys(peers), ...withTenfold(...capstans)],
  rivals: Object.keys(peers),
  floor: "floor"
})
