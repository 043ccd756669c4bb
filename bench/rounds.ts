/** Which subjects a round takes, and in what order. */
import type { Benchmark } from "./Benchmark.ts"
import { peers } from "./contenders/index.ts"
import { timesWorse } from "./report.ts"
import { isTenfold } from "./subjects.ts"

/** A peer that is this many times worse than another in the first round, in every figure, is not run again. */
const FAR = 2
const TENFOLD_ROUNDS = 2

export interface Plan {
  readonly subjects: ReadonlyArray<string>
  readonly rounds: number
  /** No subject is let off a round. */
  readonly isFull: boolean
}

/** Each round runs its subjects once, in the opposite order to the round before. It gives each figure's samples. */
export const interleaved = async (
  benchmark: Benchmark,
  { isFull, rounds, subjects }: Plan,
  sample: (subject: string, round: number) => Promise<ReadonlyArray<number>>
) => {
  const results = [benchmark, benchmark.second]
    .filter((figure) => figure !== undefined)
    .map((figure) => ({ figure, samples: new Map(subjects.map((subject) => [subject, new Array<number>()])) }))

  const isFar = (subject: string) =>
    Object.hasOwn(peers, subject) &&
    results.every(({ figure, samples }) =>
      benchmark.rivals.some((rival) => (timesWorse(figure, samples, subject, rival)[0] ?? 0) > FAR)
    )

  for (let round = 1; round <= (benchmark.isExact ? 1 : rounds); round++) {
    const due = subjects.filter((each) => isFull || (isTenfold(each) ? round <= TENFOLD_ROUNDS : !isFar(each)))
    for (const subject of round % 2 === 1 ? due : due.toReversed()) {
      const values = await sample(subject, round)
      results.forEach(({ samples }, at) => samples.get(subject)!.push(values[at]!))
    }
  }
  return results
}
