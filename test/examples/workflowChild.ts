/**
 * One life of the example workflow. It appends what happens to the file `events`, and is killed at the event that its
 * argument names. Only the first life starts the workflow: the others only build its Layers.
 */
import { Effect, Layer, Option, Schedule, Stream } from "effect"
import { Capstan } from "effect-capstan"
import { Demo } from "effect-capstan/provider"
import { AgentRuntime, Model } from "effect-capstan/stage"
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs"
import { agents, answer, Article, ArticleLive, Newsroom, script, storage } from "../../examples/workflow.ts"

const [killAt, answers] = process.argv.slice(2)
const isFirst = !existsSync("events")
const seen = new Set()

const note = (event) =>
  Effect.sync(() => {
    appendFileSync("events", `${event}\n`)
    seen.add(event)
    if (event === killAt) process.kill(process.pid, "SIGKILL")
  })
const until = (effect, done) => Effect.repeat(effect, { until: done, schedule: Schedule.spaced(5) })
const after = (event) =>
  until(
    Effect.sync(() => seen.has(event)),
    Boolean
  )

// For the kill between the two agents that run together, the checker ends while the illustrator's call is open.
const isHeld = (event) => killAt === "turn check done" && event === "model illustrate"
const model = Layer.effect(
  Model,
  Model.useSync((demo) => ({
    ...demo,
    stream: (request) => {
      const event = `model ${/You (\w+)/.exec(request.system)[1]}${request.messages.length > 1 ? " again" : ""}`
      const before = event === "model check" ? after("model illustrate") : Effect.void
      const held = isHeld(event) ? Effect.never : Effect.void
      return Stream.unwrap(Effect.as(Effect.all([before, note(event), held]), demo.stream(request)))
    }
  }))
).pipe(Layer.provide(Demo.layer({ script })))

// These events fall after a turn has ended on its tape, and before the journal knows of it.
const runtime = Layer.effect(
  AgentRuntime,
  AgentRuntime.useSync((real) => ({
    ...real,
    processInbound: (envelope, options) =>
      Effect.tap(real.processInbound(envelope, options), ({ status }) =>
        note(`turn ${/You (\w+)/.exec(options.agent.system)[1]} ${status}`)
      )
  }))
).pipe(Layer.provide(Capstan.layer({ agents })))

const newsroom = Layer.succeed(Newsroom, {
  ask: (question, token) => {
    const name = question.startsWith("Allow") ? "photo" : "sign-off"
    return Effect.andThen(
      Effect.sync(() => writeFileSync(name, token)),
      note(`ask ${name}`)
    )
  },
  buyPhoto: note("bought"),
  publish: note("published")
})

const program = Effect.gen(function* () {
  const payload = { topic: "Capstans" }
  if (isFirst) yield* Article.execute(payload, { discard: true })
  if (answers) yield* answer(readFileSync(answers, "utf8"), { approved: true, by: "ada" })
  const poll = Effect.map(Article.poll(yield* Article.executionId(payload)), Option.getOrUndefined)
  const isAsked = () => seen.has(killAt.replace("suspended", "ask"))
  const result = yield* until(poll, (now) => now?._tag === "Complete" || (now?._tag === "Suspended" && isAsked()))
  if (result._tag === "Suspended") yield* note(killAt)
  console.log(yield* result.exit)
})

const Live = ArticleLive.pipe(
  Layer.provide(runtime),
  Layer.provide([newsroom, model]),
  Layer.provideMerge(storage("."))
)
await Effect.runPromise(Effect.provide(program, Live))
