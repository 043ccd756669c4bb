/** What a check reached. A law that holds says nothing of a tool that never ran. */
import type { Run } from "./Run.ts"
import { type FaultKind, kindOf } from "./Scenario.ts"

type Counts<Key extends string> = Record<Key, number>

/** The result of a `Test.check` that passed: what it reached, counted over all its runs. */
export interface CheckReport {
  readonly runs: number
  readonly turns: number
  readonly compactions: number
  /** By tool: the calls whose handler `ran`, and of all its calls those that `failed`, were `denied` or `asked` a person. */
  readonly tools: Record<string, Counts<"ran" | "failed" | "denied" | "asked">>
  /** Each guard's verdicts and failures, by `plugin/name`. */
  readonly guards: Record<string, Counts<"allow" | "deny" | "ask" | "failed">>
  /** The faults that struck, by kind. */
  readonly faults: Partial<Counts<FaultKind>>
  /** How many runs reached each `Test.sometimes`. */
  readonly sometimes: Counts<string>
  /** A warning for each tool whose handler never ran. */
  readonly warnings: ReadonlyArray<string>
  toString(): string
}

export class Report implements CheckReport {
  runs = 0
  turns = 0
  compactions = 0
  readonly tools: CheckReport["tools"] = {}
  readonly guards: CheckReport["guards"]
  readonly faults: CheckReport["faults"] = {}
  readonly sometimes: CheckReport["sometimes"] = {}

  constructor(tools: ReadonlyArray<string>, guards: ReadonlyArray<string>) {
    for (const name of tools) this.addTool(name)
    this.guards = Object.fromEntries(guards.map((name) => [name, { allow: 0, deny: 0, ask: 0, failed: 0 }]))
  }

  /** Counts this tool's calls from now on. */
  addTool(name: string): void {
    this.tools[name] = { ran: 0, failed: 0, denied: 0, asked: 0 }
  }

  /** Counts one more run. */
  add({ calls, tapes, turns, verdicts }: Run): void {
    const count = (name: string, what: keyof Report["tools"][string]) =>
      Object.hasOwn(this.tools, name) && this.tools[name]![what]++
    const asks = new Set<string>()
    this.runs++
    this.turns += turns.length
    for (const { name } of calls) count(name, "ran")
    for (const { guard, kind } of verdicts) this.guards[guard]![kind]++
    for (const kind of Array.from(new Set(turns.flatMap(({ faults }) => faults)), kindOf))
      this.faults[kind] = (this.faults[kind] ?? 0) + 1
    for (const entry of tapes.flatMap(({ entries }) => entries)) {
      const result =
        entry.kind === "tool_finished"
          ? entry
          : entry.kind === "message" && entry.message.role === "tool"
            ? entry.message
            : undefined
      if (result?.status === "error") count(result.name, "failed")
      if (result?.status === "denied") count(result.name, "denied")
      // A call that is kept has its asks recorded again.
      if (entry.kind === "approval_requested" && !entry.waitsFor && !asks.has(entry.id)) {
        asks.add(entry.id)
        count(entry.name, "asked")
      }
      if (entry.kind === "anchor" && entry.name === "compaction") this.compactions++
    }
  }

  get warnings(): ReadonlyArray<string> {
    return Object.entries(this.tools).flatMap(([name, { ran, failed, denied }]) =>
      ran > 0
        ? []
        : `The handler of "${name}" never ran in ${this.runs} runs, so the check says nothing of it. Of its calls, ${failed} failed and ${denied} were denied. Give hints, or examples in its descriptions.`
    )
  }

  toString(): string {
    const listed = (counts: object) =>
      Object.entries(counts)
        .map(([name, count]) => `${count} ${name}`)
        .join(", ") || "none"
    return [
      `${this.runs} runs, ${this.turns} turns, ${this.compactions} compactions`,
      ...Object.entries(this.tools).map(([name, counts]) => `tool ${name}: ${listed(counts)}`),
      ...Object.entries(this.guards).map(([name, counts]) => `guard ${name}: ${listed(counts)}`),
      `faults: ${listed(this.faults)}`,
      ...Object.entries(this.sometimes).map(([name, count]) => `sometimes ${name}: ${count} runs`)
    ].join("\n")
  }
}
