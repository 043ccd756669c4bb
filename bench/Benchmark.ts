/** What a measuring process is given. */
export interface Rig {
  /** The mock model, with its version segment. */
  readonly baseUrl: string
  /** An empty folder, removed after the run. */
  readonly folder: string
}

/** One figure, measured for several subjects: runtimes, say, or sizes of an input. */
export interface Benchmark {
  readonly title: string
  readonly unit: string
  readonly better: "lower" | "higher"
  readonly subjects: ReadonlyArray<string>
  /** Ratios are to the best of these subjects. With none, the figure itself is held to the target. */
  readonly rivals: ReadonlyArray<string>
  /** The subject that does the least possible, if there is one. */
  readonly floor?: string
  /** The ratios that `--json` prints, by key. */
  readonly ratios: Readonly<Record<string, { readonly subject: string; readonly target: number }>>
  /** Runs in a fresh process. It throws unless the subject did all of the work. */
  readonly measure: (subject: string, rig: Rig) => Promise<number>
}

/** Each subject's figures, one for each round. */
export type Samples = ReadonlyMap<string, ReadonlyArray<number>>
