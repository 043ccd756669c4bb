import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Stream } from "effect"
import { ShardingConfig } from "effect/cluster"
import { Admission } from "effect-capstan/channel"
import { Cluster } from "effect-capstan/cluster"
import { readTape, violationsIn } from "effect-capstan/tape"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { request } from "node:http"
import { fates, here } from "../channel/desk.ts"
import { DATABASE_URL, sqlAt } from "../tape/stores.ts"
import { nodes } from "./nodes.ts"

const test = (name, body) => it.live.skipIf(!DATABASE_URL)(`${name} (needs CAPSTAN_TEST_DATABASE_URL)`, body)

/** A cluster's locks are its database's, whichever schema it is in. */
const freshDatabase = Effect.suspend(() => {
  const url = new URL(`/cluster_${randomUUID().slice(0, 8)}`, DATABASE_URL)
  return Effect.as(sqlAt(DATABASE_URL, `CREATE DATABASE ${url.pathname.slice(1)}`), url.href)
})

const cluster = Effect.map(freshDatabase, (url) =>
  nodes((isRunner) =>
    Cluster.layerPostgres({ url, runner: isRunner && {}, maxConnections: 3, sharding: { shardsPerGroup: 16 } })
  )
)
const read = (node) => node.use(readTape({ namespace: "default", ...here }))

test("a reply whose router has gone is sent by another that has the channel", () =>
  Effect.gen(function* () {
    const { held, node, release } = yield* cluster
    const [, east, west] = yield* Effect.all(
      [node({ hasRouter: false }), node({ runner: false }), node({ runner: false })],
      { concurrency: 3 }
    )
    yield* Effect.all([east.say("hold"), held, east.stop, release])
    expect((yield* west.fake.next).content).toBe("re: held")
    yield* west.router.idle(here)
    expect([east.replies(), fates(yield* read(west))]).toEqual([[], ["message done"]])
  }))

test("cancel, steer and approve reach a turn from another node, and each reply goes to the node that asked", () =>
  Effect.gen(function* () {
    const { held, node, paid, release } = yield* cluster
    const [, east, west] = yield* Effect.all(
      [node({ hasRouter: false }), node({ runner: false }), node({ runner: false })],
      { concurrency: 3 }
    )
    const idle = Effect.andThen(east.router.idle(here), west.router.idle(here))

    yield* Effect.andThen(east.say("hold"), held)
    expect(yield* west.router.cancel(here)).toBe(true)
    yield* idle
    expect(fates(yield* read(west))).toEqual(["message cancelled", "cancel done"])

    const activity = yield* west.router.watch(here)
    yield* Effect.andThen(east.say("hold"), held)
    expect((yield* west.say("left", { admission: Admission.steer })).action).toBe("steer")
    yield* west.say("pay")
    yield* release
    expect((yield* east.fake.next).content).toBe("re: left")
    const { pending } = yield* west.fake.next
    yield* east.router.answer(pending[0].id, { approved: true })
    yield* idle
    expect([paid.length, east.replies().length, west.replies().length]).toEqual([1, 2, 1])
    const delta = yield* Stream.runHead(Stream.filter(activity, ({ event }) => event?.kind === "text"))
    expect(delta.value.event.delta).toBe("re: left")
    expect(violationsIn(yield* read(west))).toEqual([])
  }))

test("a reply waits for a node with its channel, and a runner whose agent differs says so", () =>
  Effect.gen(function* () {
    const { held, logs, node, release } = yield* cluster
    const [runner, first] = yield* Effect.all([node({ hasRouter: false }), node({ runner: false })], { concurrency: 2 })
    yield* Effect.andThen(first.say("hold"), held)
    yield* first.stop
    yield* release
    const second = yield* node({ runner: false })
    expect((yield* second.fake.next).content).toBe("re: held")
    yield* second.router.idle(here)

    yield* runner.stop
    yield* second.say("anyone?")
    expect(logs.filter((line) => line.includes("identity"))).toEqual([])
    yield* node({ hasRouter: false, system: "Be new." })
    yield* second.router.idle(here)
    expect([first.replies(), second.replies()]).toEqual([[], ["re: held", "re: anyone?"]])
    const [was, is] = (yield* read(second)).flatMap(({ identity }) => identity ?? [])
    expect(logs.filter((line) => line.includes(`identity ${is} on this node, and had ${was}`))).toHaveLength(1)
  }))

test("a runner that stops lets its turns finish, and each reply is sent once", () =>
  Effect.gen(function* () {
    const { held, node, release, requests } = yield* cluster
    const [runner, front] = yield* Effect.all([node({ hasRouter: false }), node({ runner: false })], { concurrency: 2 })
    yield* Effect.andThen(front.say("hold"), held)
    yield* front.say("next")
    const direct = yield* Effect.forkChild(front.use(front.agent.run("hold")))
    yield* held
    const stopping = yield* Effect.forkChild(runner.stop)
    yield* node({ hasRouter: false })
    yield* Effect.andThen(release, Fiber.join(stopping))
    expect(yield* Fiber.join(direct)).toBe("re: held")
    yield* front.router.idle(here)
    expect([front.replies(), requests.length]).toEqual([["re: held", "re: next"], 5])
  }))

test("a runner listens on loopback, refuses a web page, and says why it cannot listen", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const services = yield* Layer.build(Cluster.layerPostgres({ url }))
    const { host, port } = Context.get(services, ShardingConfig.ShardingConfig).runnerAddress.value
    expect(host).toBe("127.0.0.1")
    const statusFrom = (more) =>
      Effect.promise(async () => {
        const headers = {
          connection: "upgrade",
          upgrade: "websocket",
          "sec-websocket-version": 13,
          "sec-websocket-key": btoa("0123456789abcdef"),
          ...more
        }
        const sent = request({ host, port, headers }).end()
        const [{ statusCode, socket }] = await Promise.race([once(sent, "upgrade"), once(sent, "response")])
        return (socket.destroy(), statusCode)
      })
    expect([yield* statusFrom({}), yield* statusFrom({ origin: "https://example.com" })]).toEqual([101, 403])
    const refusal = (runner) =>
      Effect.map(Effect.flip(Layer.build(Cluster.layerPostgres({ url, runner }))), ({ message }) => message)
    expect(yield* refusal({ port })).toContain(`cannot listen on port ${port}`)
    expect(yield* refusal({ port: 70_000 })).toContain("from 0 to 65535")
    expect(yield* refusal({ host: "0.0.0.0" })).toContain("cannot reach a runner")
  }))
