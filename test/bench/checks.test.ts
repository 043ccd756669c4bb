import { spawnSync } from "node:child_process"
import { join } from "node:path"
import { afterAll, describe, expect, it } from "vitest"
import { open as floor } from "../../bench/contenders/floor.ts"
import { reply } from "../../bench/mock/reply.ts"
import { burst, MODEL, SYSTEM, TOOL } from "../../bench/mock/script.ts"
import { startMock } from "../../bench/processes.ts"
import { report } from "../../bench/report.ts"
import { interleaved } from "../../bench/rounds.ts"
import { verified } from "../../bench/verified.ts"
import { throughput } from "../../bench/workloads/throughput.ts"

const [mock, otherMock] = await Promise.all([startMock(), startMock()])
afterAll(() => [mock, otherMock].forEach(({ stop }) => stop()))

describe("the mock model", () => {
  const messages = [
    { role: "system", content: SYSTEM },
    { role: "user", content: "count 2" }
  ]
  const request = { model: MODEL, stream: true, messages, tools: [{ function: TOOL }] }
  const call = { role: "assistant", tool_calls: [{ id: "a", function: { arguments: '{"a":0,"b":1}' } }] }

  it.for([
    ["does not stream", { stream: false }],
    ["system prompt is missing", { messages: messages.slice(1) }],
    ["tool is missing", { tools: [] }],
    ["a result is missing", { messages: [...messages, call] }],
    ["wrong result", { messages: [...messages, call, { role: "tool", tool_call_id: "a", content: "2" }] }]
  ] as const)("refuses a request: %s", ([why, change]) => {
    expect(() => reply({ ...request, ...change })).toThrow(why)
  })
})

describe("verification", () => {
  const history = [
    { role: "user", content: "Hello" },
    { role: "assistant", content: "Hi" }
  ] as const

  const work = async (open) => {
    const contender = await verified(open, { baseUrl: mock.baseUrl, folder: "" })
    const session = await contender.session(history)
    await session.countTo(2, " some words")
    await session.countTo(0)
    await session.burstOf(20, burst(20).join(""))
    await contender.close()
  }

  const given = (change) => async (rig, add) => {
    const { session } = await floor(rig, add)
    return { session: (held) => session(change(held)) }
  }

  const giving = (change) => async (rig, add) => {
    const ask = await (await floor(rig, add)).session(history)
    return {
      session: () => async (prompt, onText) => {
        const deltas: Array<string> = []
        await ask(prompt, (delta) => deltas.push(delta))
        change(deltas).forEach(onText)
      }
    }
  }

  it("passes the floor", () => expect(work(floor)).resolves.toBeUndefined())

  it.for([
    ["drops history", given(() => []), "strictly equal"],
    ["cuts a message", given(([first, second]) => [{ ...first, content: "H" }, second]), "strictly equal"],
    ["reorders chunks", giving((deltas) => deltas.toReversed()), "once and in order"],
    ["holds the stream back", giving((deltas) => [deltas.join("")]), "not streamed"],
    ["answers for the tool", (rig) => floor(rig, ({ a, b }) => a + b), "ran 0 times, not 2"]
  ] as const)("fails a contender that %s", ([, open, why]) => expect(work(open)).rejects.toThrow(why))
})

it("ends a process that connects to any server but its mock", () => {
  const fetching = (url) =>
    spawnSync(process.execPath, ["--import", "./fence.ts", "--eval", `fetch("${url}").catch(() => {})`], {
      cwd: join(import.meta.dirname, "../../bench"),
      env: { OPENAI_BASE_URL: mock.baseUrl },
      encoding: "utf8"
    })
  expect(fetching(mock.baseUrl).status).toBe(0)
  expect(fetching(otherMock.baseUrl)).toMatchObject({ status: 1, stderr: expect.stringContaining("not the mock") })
})

it("takes each ratio to that figure's best peer, lets far peers off, and flags fast growth", async () => {
  const figures = {
    pi: [100, 900],
    "ai-sdk": [20, 400],
    mastra: [10, 1000],
    "capstan-memory": [300, 200],
    "capstan-memory-x10": [100, 800]
  }
  const plan = { subjects: Object.keys(figures), rounds: 3, isFull: false }
  const results = await interleaved(throughput, plan, async (subject) => figures[subject])
  const [speed, memory] = results.map(({ figure, samples }) => report("throughput", throughput, figure, samples))

  expect([...results[0]!.samples.values()].map(({ length }) => length)).toEqual([3, 3, 1, 3, 2])
  expect([speed!.ratios, memory!.ratios]).toEqual([{ throughput: 3 }, { memory: 0.5 }])
  expect(speed!.text).toContain("30 (30 to 30) times as much: FASTER THAN ITS INPUT")
  expect(memory!.text).toMatch(/4 \(4 to 4\) times as much$/)
})
