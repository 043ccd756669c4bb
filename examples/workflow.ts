/**
 * Four agents in one durable workflow: a writer, then an illustrator and a checker together, a person's sign-off, and
 * a publisher. Kill the process at any point, and the next one carries on. docs/agents/workflows.md explains the recipe.
 */
import { NodeCrypto } from "@effect/platform-node"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Console, Context, Effect, Layer, Queue, Schema } from "effect"
import { Tool } from "effect/ai"
import { ClusterWorkflowEngine, SingleRunner } from "effect/cluster"
import { Activity, DurableDeferred, Workflow } from "effect/workflow"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { type ModelRequest, RunError } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { SqliteTapeStore } from "effect-capstan/tape"

// 1. The outside world, and the agents that act on it.

export class Newsroom extends Context.Service<
  Newsroom,
  {
    /** Shows a person a question. Their answer comes back through `answer`, with the token. */
    readonly ask: (question: string, token: DurableDeferred.Token) => Effect.Effect<void>
    readonly buyPhoto: Effect.Effect<void>
    readonly publish: Effect.Effect<void>
  }
>()("Newsroom") {}

const photos = Plugin.make("photos").tool(Tool.make("buy_photo", { needsApproval: true }), () =>
  Newsroom.use((newsroom) => newsroom.buyPhoto)
)
const press = Plugin.make("press").tool(Tool.make("publish"), () => Newsroom.use((newsroom) => newsroom.publish))

const writer = Agent.make({ name: "writer", system: "You write." })
const illustrator = Agent.make({ name: "illustrator", system: "You illustrate.", plugins: [photos] })
const checker = Agent.make({ name: "checker", system: "You check." })
const publisher = Agent.make({ name: "publisher", system: "You publish.", plugins: [press] })

export const agents = [writer, illustrator, checker, publisher]

// 2. Asking a person. The workflow is suspended until the answer comes, from this process or a later one.

const Approval = Schema.Struct({ approved: Schema.Boolean, by: Schema.String, reply: Schema.optional(Schema.String) })
const approvalNamed = (name: string) => DurableDeferred.make(name, { success: Approval })

const askPerson = Effect.fnUntraced(function* (name: string, question: string) {
  const token = yield* DurableDeferred.token(approvalNamed(name))
  yield* Activity.make({ name: `${name}/ask`, execute: Newsroom.use((newsroom) => newsroom.ask(question, token)) })
  return yield* DurableDeferred.await(approvalNamed(name))
})

/** The token says which question of which execution is answered. */
export const answer = (token: DurableDeferred.Token, value: typeof Approval.Type) =>
  DurableDeferred.succeed(approvalNamed(DurableDeferred.TokenParsed.fromString(token).deferredName), { token, value })

// 3. One turn as a step. Each Activity has a name of its own, and all of them run the turn under one key.

const step = Effect.fnUntraced(function* (name: string, agent: (typeof agents)[number], text: string) {
  const run = agent.run(text, { key: yield* Activity.idempotencyKey(name) })
  const schemas = { success: Schema.String, error: RunError }

  let outcome = yield* Effect.result(Activity.make({ name, ...schemas, execute: run }))
  for (let round = 1; outcome._tag === "Failure" && outcome.failure._tag === "Waiting"; round++) {
    const { namespace, session, pending } = outcome.failure
    const [call] = pending
    if (call === undefined) break
    const approval = yield* askPerson(`${name}/${round}`, `Allow ${call.name} ${JSON.stringify(call.arguments)}?`)
    const execute = Effect.andThen(Approvals.answer(call.id, approval, { namespace, session }), run)
    outcome = yield* Effect.result(Activity.make({ name: `${name}/${round}/resume`, ...schemas, execute }))
  }
  return yield* Effect.fromResult(outcome)
})

// 4. The workflow.

export const Article = Workflow.make("Article", {
  payload: { topic: Schema.String },
  idempotencyKey: ({ topic }) => topic,
  success: Schema.String,
  error: RunError
})

export const ArticleLive = Article.toLayer(
  Effect.fnUntraced(function* ({ topic }) {
    const draft = yield* step("write", writer, topic)
    const notes = yield* Effect.all([step("illustrate", illustrator, draft), step("check", checker, draft)], {
      concurrency: 2
    })
    const article = [draft, ...notes].join(" ")
    const { approved, by } = yield* askPerson("sign-off", `Publish this? ${article}`)
    return approved ? yield* step("publish", publisher, article) : `Turned down by ${by}.`
  })
)

// 5. Two files must outlive the process: Capstan's tapes, and the engine's journal.

export const storage = (folder: string) =>
  ClusterWorkflowEngine.layer.pipe(
    // With runners kept in memory, a new process does not wait for a dead one's locks to expire.
    Layer.provide(SingleRunner.layer({ runnerStorage: "memory" })),
    Layer.provide([SqliteClient.layer({ filename: `${folder}/journal.db` }), NodeCrypto.layerDigest]),
    // The tape store is built first, and creates the folder.
    Layer.provideMerge(SqliteTapeStore.layer({ filename: `${folder}/tapes.db` }))
  )

// 6. A run with a scripted model, and a person who agrees to everything.

export const script = ({ system, messages }: ModelRequest): Demo.Reply => {
  const result = messages.findLast((message) => message.role === "tool")
  if (system.includes("You write")) return "Capstans wind rope."
  if (system.includes("You check")) return "The facts hold."
  const name = system.includes("You illustrate") ? "buy_photo" : "publish"
  return result === undefined ? { calls: [{ name }] } : `${name}: ${result.status}.`
}

const program = Effect.gen(function* () {
  const tokens = yield* Queue.unbounded<DurableDeferred.Token>()
  const newsroom = Layer.succeed(Newsroom, {
    ask: (question, token) => Console.log(question).pipe(Effect.andThen(Queue.offer(tokens, token)), Effect.asVoid),
    buyPhoto: Console.log("Bought a photo."),
    publish: Console.log("Published.")
  })
  const Live = ArticleLive.pipe(
    Layer.provide(Capstan.layer({ agents })),
    Layer.provide([newsroom, Demo.layer({ script })]),
    Layer.provideMerge(storage(".capstan-data/workflow"))
  )
  const person = Effect.forever(
    Effect.flatMap(Queue.take(tokens), (token) => answer(token, { approved: true, by: "ada" }))
  )
  const article = Article.execute({ topic: `Capstans, edition ${crypto.randomUUID()}` })
  yield* Console.log(yield* Effect.provide(Effect.raceFirst(article, person), Live))
})

if (import.meta.main) await Effect.runPromise(program)
