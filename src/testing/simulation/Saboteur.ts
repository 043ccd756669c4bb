/** Carries out a scenario's faults. Its counts run on from one simulated process to the next. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { ToolHandler } from "../../agent/tools/ToolCall.ts"
import { type ProviderReason, StoreError } from "../../core/Errors.ts"
import type { Plugin } from "../../plugin/Builder.ts"
import { stages } from "../../plugin/hooks.ts"
import { AdmitMessage } from "../../stage/inbound.ts"
import type { AnyStage } from "../../stage/middleware.ts"
import { OUTERMOST } from "../Recorded.ts"
import type { Reply } from "../Reply.ts"
import { type Fault, type FaultKind, kindOf, type Scenario } from "../Scenario.ts"

export const STAGES_IN_TURN = [...stages.keys()].filter((name) => name !== AdmitMessage.stageName)
export const MODEL_FAULTS: ReadonlyArray<ProviderReason> = [
  "server",
  "incomplete",
  "rate-limit",
  "quota",
  "context-overflow",
  "invalid-request"
]
export const STORE_FAULTS = ["io", "full", "locked"] as const

/** Longer than any retry's wait, and shorter than a guard may take. */
const DELAY = "20 seconds"

/** What a fault's `at` counts. */
const counterOf = (fault: Fault) =>
  "fails" in fault
    ? fault.fails
    : "stage" in fault
      ? fault.stage
      : fault.kind === "store" || fault.kind === "crash"
        ? "write"
        : fault.kind

export class Saboteur {
  /** The faults that have struck so far. */
  readonly struck: Array<Fault> = []
  /** Whoever drives the simulation sets these. */
  canInterrupt = () => false
  interrupt = () => {}
  crash = (_isGentle: boolean) => {}
  onWrite = () => {}
  /** Its process is about to be killed, and no write returns. */
  isDying = false
  /** No more faults strike. */
  isCalm = false
  readonly #counts = new Map<string, number>()
  /** Every fault of the scenario, and those whose counting has begun. */
  readonly #planned: ReadonlyArray<Fault>
  readonly #faults: Array<Fault>
  /** Work that loops with no wait never lets simulated time pass, so it is stopped by its count of writes. */
  readonly #mostWrites: number

  constructor({ faults = [], turns }: Scenario) {
    this.#planned = [...faults, ...turns.flatMap((turn) => turn.faults ?? [])]
    this.#faults = [...faults]
    this.#mostWrites =
      1_000 +
      20 * this.#planned.length +
      2 * JSON.stringify(turns.map(({ replies, children }) => [replies, children])).length
  }

  plans(kind: FaultKind) {
    return this.#planned.some((fault) => kindOf(fault) === kind)
  }

  /** Adds faults that count from now. */
  add(faults: ReadonlyArray<Fault> = []) {
    for (const fault of faults)
      this.#faults.push({ ...fault, at: fault.at + (this.#counts.get(counterOf(fault)) ?? 0) })
  }

  get writes() {
    return this.#counts.get("write") ?? 0
  }

  get unreliableCalls() {
    return this.#counts.get("service") ?? 0
  }

  /** Counts one more of something, and gives the faults that have that number. */
  #due(what: string) {
    const at = this.#counts.get(what) ?? 0
    this.#counts.set(what, at + 1)
    return this.#faults.filter((fault) => counterOf(fault) === what && fault.at === at && !this.isCalm)
  }

  /** The reply, or the start of one that fails. */
  reply(reply: Reply): Reply {
    const fault = this.#due("model").find((each) => each.kind === "model")
    if (fault === undefined) return reply
    this.struck.push(fault)
    return { text: "Half a", fail: fault.reason }
  }

  write<A>(write: Effect.Effect<A, StoreError>): Effect.Effect<A, StoreError> {
    return Effect.suspend(() => {
      if (this.isDying) return Effect.never
      if (this.writes > this.#mostWrites)
        return Effect.die(new Error(`It has made ${this.writes} writes, and does not end.`))
      this.onWrite()
      const fault = this.#due("write").find((each) => each.kind === "store" || each.kind === "crash")
      if (fault === undefined) return write
      this.struck.push(fault)
      if (fault.kind === "store")
        return new StoreError({ reason: fault.reason, message: `The store failed: ${fault.reason}.` })
      const die = Effect.andThen(
        Effect.sync(() => this.crash(fault.gentle === true)),
        Effect.never
      )
      return fault.when === "before" ? die : Effect.andThen(Effect.exit(write), die)
    })
  }

  /** Counts a call to a handler or a service, and gives the fault that strikes it. */
  call(kind: "tool" | "service") {
    const fault = this.#due(kind).find((each) => "fails" in each)
    if (fault !== undefined) this.struck.push(fault)
    return fault
  }

  #strike(faults: ReadonlyArray<Fault>, when: "before" | "after") {
    return Effect.forEach(faults, (fault) => {
      if (!("stage" in fault) || fault.when !== when) return Effect.void
      if (fault.kind === "interrupt" && !this.canInterrupt()) return Effect.void
      this.struck.push(fault)
      if (fault.kind === "interrupt") this.interrupt()
      return Effect.sleep(fault.kind === "delay" ? DELAY : 1)
    })
  }

  #around(stage: AnyStage) {
    return (input: unknown, next: (input: unknown) => never) => {
      const due = this.#due(stage.stageName)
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
    const named = new Set(this.#planned.flatMap((fault) => stages.get(counterOf(fault)) ?? []))
    const failing = plugin.around(
      ToolHandler,
      "fails",
      (call, next) =>
        this.call("tool")
          ? Effect.succeed({ status: "error", content: "The tool is not available." } as const)
          : next(call),
      OUTERMOST
    )
    return [...named].reduce(
      (armed, stage) =>
        armed.contribute("around", "fault", { stage, middleware: this.#around(stage) }, { stage: stage.stageName }),
      this.plans("tool") ? failing : plugin
    )
  }
}

export const CurrentSaboteur = Context.Reference<Saboteur | undefined>("effect-capstan/testing/Saboteur", {
  defaultValue: () => undefined
})

/**
 * Lets a simulation fail a call to a fake service with this error: before the call, or after it has taken effect, as
 * when a response is lost. With `{ when: "before" }` it fails only before. Outside a simulation it never fails.
 */
export const unreliable = <A, E, R, Failure>(
  call: Effect.Effect<A, E, R>,
  error: () => Failure,
  options: { readonly when?: "before" | "after" | undefined } = {}
): Effect.Effect<A, E | Failure, R> =>
  CurrentSaboteur.use((saboteur): Effect.Effect<A, E | Failure, R> => {
    const fault = saboteur?.call("service")
    if (fault === undefined) return call
    return Effect.andThen((options.when ?? fault.when) === "after" ? call : Effect.void, Effect.failSync(error))
  })
