/** What a preflight finds, gathered by cause. */
import { clip } from "../../core/text/clip.ts"
import { printable } from "../replay/difference.ts"

/** The kinds of finding, in the order that they are listed. */
export const KINDS = [
  "allowed",
  "unasked",
  "denied",
  "asked",
  "arguments",
  "missing",
  "resume",
  "state",
  "outcome",
  "request"
] as const

export type Kind = (typeof KINDS)[number]

/**
 * One cause of a difference that `Test.preflight` found. With the kind `unjudged`, it is a reason that something could
 * not be compared.
 */
export interface Finding<K = Kind> {
  readonly kind: K
  /** One sentence, such as `"refund" would be denied by policy/limit.` */
  readonly cause: string
  /** The contribution that is the cause, as `plugin/name`, where one is. */
  readonly by?: string | undefined
  /** How many calls, requests, turns or values it affects. */
  readonly count: number
  readonly sessions: ReadonlyArray<string>
  /** The first case, which is in the first of `sessions`: a call's arguments, an error or a diff. */
  readonly example: string
  /** For a `request`: about how many tokens a provider could no longer read from its cache. */
  readonly cachedTokens?: number | undefined
}

/** One case of a finding. `of` names its call, request or turn, which counts once however often it is seen. */
export interface Case extends Pick<Finding<Kind | "unjudged">, "kind" | "cause" | "by" | "cachedTokens"> {
  readonly of: string | number
  readonly example: () => string
}

export const unjudged = (cause: string, of: Case["of"], example = ""): Case => ({
  kind: "unjudged",
  cause,
  of,
  example: () => example
})

const LONGEST = { cause: 400, example: 2_000 }

type Gathered = { -readonly [Key in keyof Finding]: Finding<Case["kind"]>[Key] } & { sessions: Array<string> }

/** It keeps one record for each cause, so its size depends on the sessions only through their names. */
export class Findings {
  readonly #byCause = new Map<string, Gathered>()

  add(session: string, cases: ReadonlyArray<Case>) {
    const counted = new Set<string>()
    for (const { kind, cause, by, of, example, cachedTokens } of cases) {
      const key = `${kind} ${cause}`
      const found: Gathered = this.#byCause.get(key) ?? {
        kind,
        cause: printable(clip(cause, LONGEST.cause)),
        ...(by !== undefined && { by }),
        count: 0,
        sessions: [],
        example: printable(clip(example(), LONGEST.example))
      }
      this.#byCause.set(key, found)
      if (!counted.has(`${of} ${key}`)) found.count++
      counted.add(`${of} ${key}`)
      if (found.sessions.at(-1) !== session) found.sessions.push(session)
      if (cachedTokens !== undefined) found.cachedTokens = (found.cachedTokens ?? 0) + cachedTokens
    }
  }

  /** Those of one kind, the most frequent first. */
  of<K extends Case["kind"]>(kind: K): Array<Finding<K>> {
    return [...this.#byCause.values()]
      .flatMap((each) => (each.kind === kind ? { ...each, kind } : []))
      .sort((a, b) => b.count - a.count)
  }
}
