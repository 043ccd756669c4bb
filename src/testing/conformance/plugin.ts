/** The suite for a plugin. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { fail, ok } from "node:assert"
import { isDeepStrictEqual } from "node:util"
import * as Agent from "../../agent/Agent.ts"
import { residentMessages } from "../../agent/model/reminders.ts"
import { RunModel } from "../../agent/RunModel.ts"
import type { ToolSpec } from "../../core/ModelRequest.ts"
import { type AnyPlugin, idOf } from "../../plugin/Contribution.ts"
import { IN_CODE, refuse } from "../../plugin/faults.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import { BUILT_IN, merge } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { activationOf } from "../../runtime/activation.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { check, type CheckOptions } from "../checks.ts"
import type { Law } from "../Law.ts"
import { OUTERMOST } from "../Recorded.ts"
import { diffOfRequests } from "../replay/difference.ts"
import type { Run } from "../Run.ts"
import { CurrentSaboteur } from "../simulation/Saboteur.ts"
import { type None, simulation, type Subject } from "../simulation/simulation.ts"
import { type Case, makeCase, same, type Steps } from "./Case.ts"

/** The options of `Conformance.plugin`. `check` is passed to `Test.check`. */
export interface PluginOptions<World extends Layer.Any = None, Services extends Layer.Any = None> extends Omit<
  Subject<never, AnyPlugin, World, Services, Law<unknown>>,
  "agents" | "agent" | "plugins" | "store" | "seed"
> {
  /** Plugins that the tested plugin needs. They are activated with it. */
  readonly plugins?: ReadonlyArray<AnyPlugin> | undefined
  /**
   * Plugins that the tested plugin must not collide with, such as `all` from `effect-capstan/builtin`. They are never
   * started.
   */
  readonly builtins?: ReadonlyArray<AnyPlugin> | undefined
  readonly check?: CheckOptions | undefined
}

const refsIn = (value: unknown): Array<string> =>
  Predicate.isObjectKeyword(value)
    ? Object.entries(value).flatMap(([key, inner]) =>
        key === "$ref" && Predicate.isString(inner) ? inner : refsIn(inner)
      )
    : []

const follow = (root: unknown, ref: string) =>
  ref
    .split("/")
    .slice(1)
    .map((part) => decodeURIComponent(part).replaceAll("~1", "/").replaceAll("~0", "~"))
    .reduce((at, key) => (Predicate.hasProperty(at, key) ? at[key] : undefined), ref.startsWith("#") ? root : undefined)

/** Why OpenAI or Anthropic would refuse a tool. */
const problemsOf = ({ name, parameters }: ToolSpec) => {
  const root = Predicate.isString(parameters.$ref) ? follow(parameters, parameters.$ref) : parameters
  const top = Predicate.isObject(root) ? root : {}
  return [
    ...(top.type === "object" ? [] : ["are not an object"]),
    ...["anyOf", "oneOf", "allOf"].filter((word) => word in top).map((word) => `have ${word} at the top`),
    ...Object.keys(Predicate.isObject(top.properties) ? top.properties : {})
      .filter((key) => !/^[\w.-]{1,64}$/.test(key))
      .map((key) => `have the key ${JSON.stringify(key)}, which is not 1 to 64 letters, digits, "_", "." and "-"`),
    ...refsIn(parameters)
      .filter((ref) => follow(parameters, ref) === undefined)
      .map((ref) => `refer to ${JSON.stringify(ref)}, which they do not hold`)
  ].map((problem) => `The parameters of "${name}" ${problem}.`)
}

/** A day, an hour, a minute and a second, so that every part of a time differs. */
const LATER = 90_061_000

/** A process that has lost its disk may wait an hour for a write, so its clock takes longer steps. */
const step = CurrentSaboteur.use((saboteur) => Effect.sleep(saboteur?.isDying ? 200 : 20))

/** The simulated clock leaps whenever every fiber waits. This makes it walk, so that a plugin's real I/O can finish. */
const pacing = Plugin.make("conformance").around(
  RunModel,
  "pace",
  (input, next) => Stream.unwrap(Effect.map(Effect.forkScoped(Effect.forever(step)), () => next(input))),
  OUTERMOST
)

/** Returns the conformance tests for a plugin, which run it in an agent of its own. */
export const plugin = <World extends Layer.Any = None, Services extends Layer.Any = None>(
  tried: AnyPlugin,
  options: PluginOptions<World, Services> = {}
): Array<Case> => {
  const { plugins = [], builtins = [], check: checking, ...rest } = options
  const agent = Agent.make({ name: "conformance", plugins: [tried, ...plugins, pacing] })
  // A service that is missing fails the start, which is one of the cases.
  const declared = { ...rest, agents: [agent] } as Subject
  // A simulation's store must outlive its processes, so a plugin's own is left to the store suite.
  const stores = [tried, ...plugins]
    .flatMap(({ contributions }) => contributions)
    .filter(({ name, surface }) => surface === surfaces.service.name && name === TapeStore.key)
  const subject = { ...declared, disabled: [...(rest.disabled ?? []), ...stores.map(idOf)] }

  const greet = (started: Subject) =>
    Effect.map(simulation(started, { turns: [{ envelope: "Hello" }] }), ({ run }) => run)

  /** Resident content and what a reminder provider says are recorded, so they may tell the time. */
  const requestAt = ({ requests, tapes }: Run, index: number) => {
    const request = requests[index]!
    const { entries = [] } = tapes.find(({ session }) => session === request.session) ?? {}
    const reminders = entries.flatMap((each) => (each.kind === "message" && each.source ? each.message : []))
    const messages = request.messages.slice(residentMessages(entries).length)
    return { ...request, messages: messages.filter((each) => !reminders.some((said) => isDeepStrictEqual(said, each))) }
  }

  const cases: Record<string, () => Steps> = {
    *"its declarations are valid, and collide with no built-in"() {
      const found = [
        ...[tried, ...plugins].map((each) => ({ plugin: each, origin: IN_CODE })),
        ...builtins.map((each) => ({ plugin: each, origin: BUILT_IN }))
      ]
      const set = yield* merge(found, { ...declared, strict: true })
      yield* refuse(activationOf(set, { ...agent, plugins: set.names }).faults)
    },
    *"it starts, takes a turn, and releases what it holds"() {
      const { turns, leaks } = yield* greet(subject)
      yield* turns[0]!.exit
      ok(leaks.length === 0, `It left behind: ${leaks.join(", ")}.`)
    },
    *"providers would accept its tools"() {
      const setups = (yield* greet(subject)).tapes.flatMap(({ entries }) =>
        entries.filter((each) => each.kind === "setup")
      )
      const problems = setups.flatMap(({ tools }) => tools.flatMap(problemsOf))
      ok(problems.length === 0, problems.join(" "))
    },
    *"its identity and its requests are the same at another start"() {
      const world = Layer.provide(subject.world ?? Layer.empty, Layer.effectDiscard(Effect.sleep(LATER)))
      const [first, second] = [yield* greet(subject), yield* greet({ ...subject, world })]
      same({ requests: second.requests.length }, { requests: first.requests.length })
      for (const index of first.requests.keys()) {
        const diff = diffOfRequests(requestAt(first, index), requestAt(second, index))
        if (diff !== "") fail(`Request ${index + 1} differs.\n\n${diff}`)
      }
      const [before, after] = [first, second].map(({ tapes }) =>
        tapes.flatMap(({ entries }) => entries.flatMap((each) => (each.kind === "turn_started" ? each.identity : [])))
      )
      same({ identity: after }, { identity: before })
    },
    *"it keeps the laws, whatever the model does and whatever fails"() {
      yield* check(subject, { runs: 50, ...checking }) as Effect.Effect<void, unknown>
    }
  }
  return Object.entries(cases).map(([name, steps]) => makeCase(name, Effect.gen(steps)))
}
