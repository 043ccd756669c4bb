/** What a measuring process is given. */
export interface Rig {
  /** The mock model, with its version segment. */
  readonly baseUrl: string
  /** An empty folder, removed after the run. */
  readonly folder: string
  /** The installed `capstan` command, for a benchmark that `needsCommand`. */
  readonly command?: string | undefined
}

/** Something that is measured, and the targets that it is held to. */
export interface Figure {
  readonly title: string
  readonly unit: string
  readonly better: "lower" | "higher"
  /** The ratios that `--json` prints, by key. */
  readonly ratios: Readonly<Record<string, { readonly subject: string; readonly target: number }>>
  /** It is the cost of all the work. Otherwise it is a rate, which more work should leave as it is. */
  readonly isTotal?: boolean
  /** Further lines for the report. */
  readonly notes?: (samples: Samples) => ReadonlyArray<string>
}

/** One figure, measured for several subjects: runtimes, say, or sizes of an input. */
export interface Benchmark extends Figure {
  /** Another figure, from the same samples. */
  readonly second?: Figure
  readonly subjects: ReadonlyArray<string>
  /** Ratios are to the best of these subjects. With none, the figure itself is held to the target. */
  readonly rivals: ReadonlyArray<string>
  /** The subject that does the least possible, if there is one. */
  readonly floor?: string
  /** Its figure does not depend on the machine, so one round is enough. */
  readonly isExact?: boolean
  readonly needsCommand?: boolean
  /** Runs in a fresh process, and gives the figure or both. It throws unless the subject did all of the work. */
  readonly measure: (subject: string, rig: Rig) => Promise<number | readonly [number, number]>
}

/** Each subject's figures, one for each round from the first. A subject may lack the later rounds. */
export type Samples = ReadonlyMap<string, ReadonlyArray<number>>
