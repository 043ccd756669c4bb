/** What the doctor has found. A check that fails is a finding, and the others go on. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as References from "effect/References"
import { describe } from "../../core/Errors.ts"
import { logText } from "../terminal.ts"

/** In the order in which they are shown. */
export const CHECKS = [
  "node",
  "config",
  "settings",
  "model",
  "store",
  "plugins",
  "trust",
  "sandbox",
  "instructions",
  "skills",
  "agents",
  "mcp",
  "channels"
] as const

export type Check = (typeof CHECKS)[number]

/** A `problem` stops a command, exposes a secret, or leaves out something that was asked for. */
export type Status = "ok" | "skipped" | "warning" | "problem"

export interface Finding {
  readonly check: Check
  readonly status: Status
  readonly message: string
  readonly setting?: { readonly name: string; readonly value: string; readonly from: string }
}

/** One check's part of the report. */
export class Report {
  readonly #check: Check
  readonly #findings: Array<Finding>

  constructor(check: Check, findings: Array<Finding>) {
    this.#check = check
    this.#findings = findings
  }

  /** Two checks may meet one fault, which is told once. */
  add(status: Status, message: string, setting?: Finding["setting"]) {
    const isFault = status === "warning" || status === "problem"
    if (isFault && this.#findings.some((each) => each.message === message)) return
    this.#findings.push({ check: this.#check, status, message, ...(setting && { setting }) })
  }

  /** Gives nothing if the work fails. Its failure is a problem, and each warning that it logs is as `judge` says. */
  attempt<A, E, R>(work: Effect.Effect<A, E, R>, judge: (warning: string) => Status = () => "warning") {
    const listener = Logger.make((log) => this.add(judge(logText(log)), logText(log)))
    return work.pipe(
      Effect.catchCause((cause) =>
        Effect.sync(() => {
          const faults = describe(Cause.squash(cause)).replace(/^The plugins have \d+ problems:\n- /, "")
          for (const fault of faults.split("\n- ")) this.add("problem", fault)
          return undefined
        })
      ),
      Effect.provideService(Logger.CurrentLoggers, new Set([listener])),
      Effect.provideService(References.MinimumLogLevel, "Warn")
    )
  }
}
