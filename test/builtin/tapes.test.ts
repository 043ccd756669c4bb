import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { tapes } from "effect-capstan/builtin"
import { call, results, world } from "../harness.ts"

const search = call("tape.search", { query: "needle" })

it.effect.each([
  [{}, ["s"]],
  [{ search: "namespace" }, ["s", "t"]]
])("tape.search with the config %j sees %j, and not its own earlier results", ([config, sessions]) =>
  Effect.gen(function* () {
    const script = ["ok", "ok", "ok", search, search, "done"]
    const { agent, run, provide, requests } = world({
      script,
      plugins: [tapes],
      runtime: { config: { tapes: config } }
    })
    const elsewhere = [{ session: "t" }, { session: "s", namespace: "other" }].map((where) =>
      agent.run("needle", where)
    )
    yield* provide(Effect.all([...elsewhere, run("a needle"), run("look")]))
    const [first, second] = results(requests.at(-1)).map(({ content }) =>
      content.split("\n").map((line) => JSON.parse(line))
    )
    expect(first.map(({ session }) => session)).toEqual(sessions)
    expect(first[0]).toEqual({ session: "s", position: 2, from: "user", snippet: "a needle" })
    expect(second).toEqual(first)
  })
)

it.effect("tape.handoff drops earlier turns, and the running one goes on", () =>
  Effect.gen(function* () {
    const handoff = call("tape.handoff", { name: "build", summary: "Planned.", state: { step: 2 } })
    const { run, provide, requests } = world({ script: ["ok", handoff, "done"], plugins: [tapes] })
    expect(yield* provide(Effect.andThen(run("old"), run("new")))).toBe("done")
    expect(requests[2].messages).toMatchObject([
      { content: expect.stringContaining("Planned.") },
      { content: expect.stringContaining('{"step":2}') },
      { content: "new" },
      { role: "assistant" },
      { role: "tool", status: "ok" }
    ])
  })
)

it.effect("tape.search passes over the prompt that it is answering, and no other session's", () =>
  Effect.gen(function* () {
    const runtime = { config: { tapes: { search: "namespace" } } }
    const { agent, run, provide, requests } = world({ script: ["ok", search, "done"], plugins: [tapes], runtime })
    yield* provide(Effect.andThen(agent.run("a needle", { session: "t" }), run("Which needle?")))
    const hits = results(requests.at(-1))[0].content.split("\n")
    expect(hits.map((line) => JSON.parse(line))).toMatchObject([{ session: "t", snippet: "a needle" }])
  })
)
