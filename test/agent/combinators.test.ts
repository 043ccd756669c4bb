/** Effect's own combinators on turns, over a real connection. */
import { expect, it } from "@effect/vitest"
import { Effect, Latch, Layer } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { ChatCompletions } from "effect-capstan/provider"
import { openai } from "../cli/capstan.ts"
import { serve, streaming } from "../provider/loopback.ts"
import { bank, named, team } from "./family.ts"

const on = ({ baseUrl }, ...agents) =>
  Effect.provide(Capstan.layer({ agents }).pipe(Layer.provide(ChatCompletions.layer({ model: "m", baseUrl }))))

it.live("the loser of a race has its child's request closed", () =>
  Effect.gen(function* () {
    const [stalled, closed] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    const server = yield* serve((response, { raw }) => {
      if (raw.includes("agent_start"))
        return streaming(response).end(openai.calls("agent_start", { agent: "kid", task: "x" }))
      if (raw.includes("hare")) return streaming(response).end(openai.says("First."))
      response.on("close", () => closed.openUnsafe())
      return stalled.openUnsafe()
    })
    const [hare, slow] = [named("hare"), named("slow", team("team", named("kid")))]
    const race = Effect.race(slow.run("go"), Effect.andThen(stalled.await, hare.run("go")))
    // The runtime and its connections stay open until the request is seen to close.
    expect(yield* Effect.tap(race, closed.await).pipe(on(server, hare, slow))).toBe("First.")
  })
)

it.live("a retry with a key repeats no tool", () =>
  Effect.gen(function* () {
    const server = yield* serve((response, _, count) =>
      count === 2
        ? response.writeHead(500).end("{}")
        : streaming(response).end(count === 1 ? openai.calls("pay", { amount: 5 }) : openai.says("Paid."))
    )
    const { done, plugin } = bank()
    const agent = Agent.make({ name: "a", plugins: [plugin], retry: { attempts: 1 } })
    expect(yield* Effect.retry(agent.run("Pay", { key: "k" }), { times: 1 }).pipe(on(server, agent))).toBe("Paid.")
    expect([done, server.requests.length]).toEqual([[5], 3])
  })
)
