import { Effect, Layer, Queue, Stream } from "effect"
import { Capstan } from "effect-capstan"
import { StageError } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { Model } from "effect-capstan/stage"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { agents, answer, Article, ArticleLive, Newsroom, script, storage } from "../../examples/workflow.ts"
import { COMPILE_CACHE, run, temporaryFolder } from "../package/workspace.ts"
import { FROM_SOURCE } from "../prelinked/flags.ts"

// Each life ends with a kill at its last event. A model call comes twice only if a kill cut off the first.
const lives = [
  { events: ["model write"] },
  { events: ["model write", "turn write done"] },
  { events: ["turn write done", "model illustrate", "model check", "turn check done"] },
  { events: ["turn check done", "model illustrate", "turn illustrate waiting", "ask photo", "suspended photo"] },
  { answers: "photo", events: ["bought", "model illustrate again"] },
  { events: ["model illustrate again", "turn illustrate done", "ask sign-off", "suspended sign-off"] },
  { answers: "sign-off", events: ["model publish", "published"] }
]

it(
  "the workflow carries itself on after each kill, and repeats no finished work",
  { timeout: 120_000 },
  async ({ signal }) => {
    const cwd = temporaryFolder()
    const child = [process.execPath, ...FROM_SOURCE, join(import.meta.dirname, "workflowChild.ts")]
    let read = 0
    const live = async (...args) => {
      const { status, stdout, stderr } = await run([...child, ...args], {
        cwd,
        signal,
        env: { NODE_COMPILE_CACHE: COMPILE_CACHE }
      })
      const events = readFileSync(join(cwd, "events"), "utf8").trimEnd().split("\n").slice(read)
      read += events.length
      return { status, output: stdout + stderr, events: events.toSorted() }
    }
    for (const { answers = "", events } of lives)
      expect(await live(events.at(-1), answers)).toEqual({ status: "SIGKILL", output: "", events: events.toSorted() })
    // The last kill fell inside the tool, so the model is told that its outcome is unknown.
    expect(await live("never")).toEqual({
      status: 0,
      output: "publish: unknown.\n",
      events: ["model publish again", "turn publish done"]
    })
  }
)

const article = (folder, model, newsroom) =>
  ArticleLive.pipe(
    Layer.provide(Capstan.layer({ agents })),
    Layer.provide([Layer.succeed(Newsroom, newsroom), model]),
    Layer.provideMerge(storage(folder))
  )

it("a person is asked about each call that waits, and refusals stop the calls and the last agent", async () => {
  const asked = await Effect.runPromise(Queue.unbounded())
  const questions = []
  const ask = (question, token) => Effect.asVoid(Queue.offer(asked, (questions.push(question), token)))
  const person = Effect.forever(
    Effect.flatMap(Queue.take(asked), (token) => answer(token, { approved: false, by: "bo" }))
  )
  const twice = (request) => {
    const reply = script(request)
    return reply.calls ? { calls: [...reply.calls, ...reply.calls] } : reply
  }
  const Live = article(temporaryFolder(), Demo.layer({ script: twice }), { ask })
  const result = await Effect.runPromise(
    Effect.provide(Effect.raceFirst(Article.execute({ topic: "x" }), person), Live)
  )
  expect(result).toBe("Turned down by bo.")
  expect(questions).toEqual([
    "Allow buy_photo {}?",
    "Allow buy_photo {}?",
    expect.stringContaining("buy_photo: denied.")
  ])
})

it("a turn's error comes back from the journal as its class, and its cause is not stored", async () => {
  const folder = temporaryFolder()
  const error = new StageError({ message: "It broke.", stage: "ModelCall", cause: new Error("sk-secret") })
  const model = Layer.succeed(Model, { id: "broken", stream: () => Stream.fail(error) })
  const back = await Effect.runPromise(
    Effect.provide(Effect.flip(Article.execute({ topic: "x" })), article(folder, model, {}))
  )
  expect(back).toBeInstanceOf(StageError)
  expect(back).toMatchObject({ message: "It broke.", stage: "ModelCall" })
  const files = readdirSync(folder).filter((name) => name.startsWith("journal"))
  const journal = files.map((name) => readFileSync(join(folder, name), "latin1")).join("")
  expect(journal).toContain("It broke.")
  expect(journal).not.toMatch(/sk-secret|workflow\.test\.ts/)
})
