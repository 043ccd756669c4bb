/** Carries out a scenario's faults. Its counts run on from one simulated process to the next. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { StoreError } from "../core/Errors.ts"
import type { Plugin } from "../plugin/Builder.ts"
import { stages } from "../plugin/hooks.ts"
import type { AnyStage } from "../stage/middleware.ts"
import type { Reply } from "./Reply.ts"
import type { Fault } from "./Scenario.ts"

/** Longer than any retry's wait, and shorter than a guard may take. */
const DELAY = "20 seconds"

export class Saboteur {
  /** The faults that have struck so far. */
  readonly struck: Array<Fault> = []
  /** Whoever drives the simulation sets these. */
  interrupt = () => {}
  crash = () => {}
  readonly #counts = new Map<string, number>()
  readonly #faults: ReadonlyArray<Fault>

  constructor(faults: ReadonlyArray<Fault>) {
    this.#faults = faults
  }

  get writes() {
    return this.#counts.get("write") ?? 0
  }

  /** Counts one more of something, and gives the faults that have that number. */
  #due(what: string) {
    const at = this.#counts.get(what) ?? 0
    this.#counts.set(what, at + 1)
    return this.#faults.filter((fault) => fault.at === at)
  }

  /** The reply, or the start of one that fails. */
  reply(reply: Reply): Reply {
    const fault = this.#due("request").find((each) => each.kind === "model")
    if (fault === undefined) return reply
    this.struck.push(fault)
    return { text: "Half a", fail: fault.reason }
  }

  write<A>(write: Effect.Effect<A, StoreError>): Effect.Effect<A, StoreError> {
    return Effect.suspend(() => {
      const fault = this.#due("write").find((each) => each.kind === "store" || each.kind === "crash")
      if (fault === undefined) return write
      this.struck.push(fault)
      if (fault.kind === "store")
        return new StoreError({ reason: fault.reason, message: `The store failed: ${fault.reason}.` })
      const die = Effect.andThen(
        Effect.sync(() => this.crash()),
        Effect.never
      )
      return fault.when === "before" ? die : Effect.andThen(Effect.exit(write), die)
    })
  }

  #strike(faults: ReadonlyArray<Fault>, when: "before" | "after") {
    return Effect.forEach(faults, (fault) => {
      if (!("stage" in fault) || fault.when !== when) return Effect.void
      this.struck.push(fault)
      if (fault.kind === "interrupt") this.interrupt()
      return Effect.sleep(fault.kind === "delay" ? DELAY : 1)
    })
  }

  #around(stage: AnyStage) {
    return (input: unknown, next: (input: unknown) => never) => {
      const due = this.#due(stage.stageName).filter((fault) => "stage" in fault && fault.stage === stage.stageName)
      const [before, after] = [this.#strike(due, "before"), this.#strike(due, "after")]
      return stage["~stage"].isStream
        ? Stream.onEnd(Stream.unwrap(Effect.map(before, () => next(input))), after)
        : Effect.tap(
            Effect.flatMap(before, () => next(input)),
            after
          )
    }
  }

  /** Adds middleware to each stage that has a fault. */
  arm(plugin: Plugin): Plugin {
    const named = new Set(this.#faults.flatMap((fault) => ("stage" in fault ? (stages.get(fault.stage) ?? []) : [])))
    return [...named].reduce(
      (armed, stage) =>
        armed.contribute("around", "fault", { stage, middleware: this.#around(stage) }, { stage: stage.stageName }),
      plugin
    )
  }
}
