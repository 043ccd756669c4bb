/** The tools that start children. A child's turn is keyed by its call, so starting it again carries it on. */
import * as Tool from "effect/ai/Tool"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { clip } from "../../core/text/clip.ts"
import { ConfigurationError, describe, StageError, StoreError } from "../../core/Errors.ts"
import type { ToolCallPart } from "../../core/Message.ts"
import { MAX_NAME } from "../../core/sizes.ts"
import type { ExtraEvent, StreamEvent } from "../../core/StreamEvent.ts"
import type { Emit } from "../../stage/emitting.ts"
import type { Owned } from "../../stage/Owner.ts"
import type { TapeId } from "../../tape/TapeStore.ts"
import { delegateOf, lastTurn } from "../../tape/turns.ts"
import type * as Agent from "../Agent.ts"
import { viewOf } from "../View.ts"
import { enqueueAnswer } from "./answers.ts"
import { Call } from "./Call.ts"
import { type Assignment, type MountedTool, mountTool } from "./MountedTool.ts"
import { mendedArguments } from "./repair.ts"
import type { PathResult } from "./results.ts"

/** The tool that starts any child that has no tool of its own. */
export const START = "agent.start"

export const childSession = ({ session }: TapeId, callId: string) =>
  `${clip(session, MAX_NAME - callId.length - 1)}/${callId}`

/** Hands down the answers that this tape has to what the child asked. It gives the child's session if that is lost. */
const passAnswersToChild = Effect.fnUntraced(function* ({ id, attempt: { tape } }: Call, child: TapeId) {
  const entries = lastTurn(tape.entries)?.entries ?? []
  const begun = delegateOf(entries, id)
  // A copy of a session has no copy of its children.
  if (begun !== child.session) return begun
  const ends = entries.filter((entry) => entry.kind === "child_ended").filter(({ session }) => session === begun)
  const hasWorked = ends.some(({ spent, pending }) => spent.steps > 0 || pending !== undefined)
  if (hasWorked && (yield* tape.store.read(child, { limit: 1 })).length === 0) return begun
  const asked = new Set(ends.flatMap(({ pending = [] }) => pending.map((each) => each.id)))
  for (const entry of entries) {
    if (entry.kind === "approval_answered" && asked.has(entry.id))
      yield* enqueueAnswer(tape.store, child, entry.id, entry)
  }
  return undefined
})

/** A parent's stream has a `usage` event for each model call of its tree, and a child's other events if it asks for them. */
const forwardingChildEvents = ({ id, emit, attempt: { extras } }: Call, agent: string, session: string) => {
  const wanted = extras?.include.includes("child") ? extras : undefined
  const pass: Emit<StreamEvent | ExtraEvent> = Effect.fnUntraced(function* (events) {
    if (wanted) yield* wanted.emit(Arr.map(events, (event) => ({ kind: "child", id, agent, session, event }) as const))
    const usages = events.filter((event) => event.kind === "usage").map((event) => ({ agent, ...event }))
    if (emit !== undefined && Arr.isArrayNonEmpty(usages)) yield* emit(usages)
  })
  return { emit: pass, include: wanted?.include }
}

const failed = (content: string, error?: unknown): PathResult => ({ status: "error", content, error })

/** Queues the child, with a share of the budget. It gives nothing where the child has to run in this call instead. */
const inBackground = Effect.fnUntraced(function* (call: Call, assignment: Assignment, session: string) {
  const { id, attempt } = call
  const { agent, meter, tape, queueChild } = attempt
  const { entries, openCalls } = viewOf(tape.entries)
  if (queueChild === undefined || call.depth > 0 || delegateOf(entries, id) !== undefined) return undefined
  // In the foreground, the child's own start says that it is too deep.
  if (Result.isFailure(yield* Effect.result(meter.checkDepth()))) return undefined
  const { name } = assignment.agent
  const starts = entries.filter((entry) => entry.kind === "child_started").filter((entry) => entry.backgroundBudget)
  let lent = starts.find(({ callId }) => callId === id)?.backgroundBudget
  if (lent === undefined) {
    // What is left is shared equally between this turn and the children that its reply starts in the background.
    const isStart = (each: ToolCallPart) =>
      agent.tools.get(each.name)?.value.assignmentOf &&
      Result.getOrUndefined(mendedArguments(agent, each))?.background === true
    const sharers = openCalls.filter((each) => isStart(each) && !meter.hasLent(each.id)).length
    lent = meter.lend(id, Math.max(2, sharers + 1))
    if (lent === undefined) return failed(`Too little of the budget is left to share with agent "${name}".`)
    yield* tape.append(
      { kind: "labelled", label: "child", source: session },
      { kind: "child_started", callId: id, session, agent: name, backgroundBudget: lent }
    )
  }
  const refusal = yield* queueChild({ ...assignment, session, key: id, budget: lent }, attempt)
  if (refusal !== undefined) return failed(refusal)
  const content = `Agent "${name}" has started in the background, as ${id}. You will be told its answer. Go on meanwhile, or end your turn.`
  return { status: "ok", content } satisfies PathResult
})

const start = Effect.fnUntraced(function* (assignment: Assignment) {
  const call = (yield* Call)!
  const { tape, startChild } = call.attempt
  const { name } = assignment.agent
  const session = childSession(tape.id, call.id)
  if (assignment.isBackground) {
    const told = yield* inBackground(call, assignment, session)
    if (told !== undefined) return told
  }
  const lost = yield* passAnswersToChild(call, { ...tape.id, session })
  if (lost !== undefined) {
    const fate = lost === session ? "is gone" : "is not this copy's"
    return failed(`Agent "${name}" had begun this, and its session "${lost}" ${fate}. It may have taken effect.`)
  }

  const taken = yield* Effect.result(
    startChild({ ...assignment, session, key: call.id, ...forwardingChildEvents(call, name, session) })
  )
  if (Result.isFailure(taken)) {
    const error = taken.failure
    // No model can mend these, and the child can be carried on once someone has.
    if (error instanceof StoreError || error instanceof ConfigurationError) return yield* error
    if (!(error instanceof StageError)) return failed(`Agent "${name}" failed: ${describe(error)}`, error)
    // As with a tool's defect, the details may hold secrets.
    yield* Effect.logError(`Agent "${name}" failed unexpectedly.`, error)
    return failed(`Agent "${name}" failed unexpectedly.`, error)
  }
  const { status, output, truncated } = taken.success
  const content = truncated ? `${output}\n\n[The output limit cut this answer off.]` : output || "Done."
  if (status === "done") return { status: "ok", content } satisfies PathResult
  const end = tape.entries.filter((entry) => entry.kind === "child_ended").findLast(({ callId }) => callId === call.id)
  if (!end?.pending?.length) return failed(`Agent "${name}" stopped to wait for a person: ${output}`)
  return (call.progress.waiting = { status: "waiting", content: output } satisfies PathResult)
})

const task = Schema.NonEmptyString.annotate({
  description: "Everything that it needs to know: it sees nothing of this conversation."
})

const background = Schema.optionalKey(
  Schema.Boolean.annotate({ description: "Go on without waiting. You are told the answer when it is ready." })
)

/** A child, the name of its own tool if it has one, and whether it may run in the background. */
export interface Child {
  readonly agent: Agent.Any
  readonly tool: string | undefined
  readonly background: boolean
}

/** The tool for these children. With several, or no tool of its own, its `agent` argument says which. */
const mountStart = (name: string, description: string, children: ReadonlyArray<Child>): MountedTool => {
  const parameters = Schema.Struct({
    ...(children[0]!.tool === undefined && { agent: Schema.Literals(children.map(({ agent }) => agent.name)) }),
    task,
    ...(children.some((each) => each.background) && { background })
  } as Schema.Struct.Fields)
  // Starting a child changes nothing by itself: each of the child's own calls takes the tool path.
  const tool = Tool.make(name, { description, parameters }).annotate(Tool.Readonly, true).annotate(Tool.Strict, true)
  const assignmentOf: MountedTool["assignmentOf"] = (args) => {
    const child = children.find(({ agent }) => agent.name === args.agent) ?? children[0]!
    return { agent: child.agent, task: String(args.task), isBackground: child.background && args.background === true }
  }
  return {
    ...mountTool(tool, () => {}),
    isControl: true,
    isReadOnly: false,
    assignmentOf,
    run: (_, args) => start(assignmentOf(args))
  }
}

export const mountChildren = (children: ReadonlyArray<Owned<Child>>): Array<Owned<MountedTool>> => {
  const own = children.flatMap(({ owner, value: child }) => {
    const { agent, tool } = child
    const description = agent.description ?? `Gives a task to the agent "${agent.name}", and waits for its answer.`
    return tool === undefined ? [] : [{ owner, value: mountStart(tool, description, [child]) }]
  })
  const shared = children.filter(({ value }) => value.tool === undefined)
  if (shared[0] === undefined) return own
  const description = [
    "Gives a task to another agent, and waits for its answer. Call it several times in one reply to run them at once. The agents:",
    ...shared.map(({ value: { agent } }) => `- ${agent.name}${agent.description ? `: ${agent.description}` : ""}`)
  ].join("\n")
  return [
    ...own,
    {
      owner: shared[0].owner,
      value: mountStart(
        START,
        description,
        shared.map(({ value }) => value)
      )
    }
  ]
}
