/** Capstan's own runtime and router as a subject: hooks, guards that ask, a child, and a context that fills. */
import { Schema } from "effect"
import { Agent, Plugin } from "effect-capstan"
import { TurnState } from "effect-capstan/core"
import { Laws, Test } from "effect-capstan/testing"
import { Bank, over, Refund, refunding, world } from "./bank.ts"

const Turns = TurnState.durable("turns", Schema.Int, 0)

const clerk = Agent.make({ name: "clerk", plugins: [refunding] })
const extras = Plugin.make("extras")
  .agent(clerk)
  .saveState("count", ({ state }) => state.set(Turns, state.get(Turns) + 1))

const doneTurns = ({ tapes }) => {
  const ends = tapes.flatMap(({ entries }) => {
    const roots = entries.filter((entry) => entry.kind === "turn_started" && !entry.parent).map(({ turn }) => turn)
    return entries.filter((entry) => entry.kind === "turn_ended" && roots.includes(entry.turn))
  })
  // A fork has copies of its session's turns.
  return new Set(ends.filter(({ status }) => status === "done").map(({ turn }) => turn)).size
}

/** A cancel, an interruption or a failed write may come between a turn's end and its reply. */
const mayLoseAReply = ({ scenario, turns }) =>
  scenario.turns.some(({ cancel }) => cancel) ||
  turns.some(({ faults }) => faults.some(({ kind }) => kind === "interrupt" || kind === "store"))

export const own = {
  agents: [Agent.make({ name: "desk", plugins: [refunding, over(20), extras], limits: { contextTokens: 4000 } })],
  world,
  laws: [
    ...Laws.all,
    Test.law("large refunds are approved", (run) =>
      run.callsTo(Refund).every((call) => call.arguments.amount <= 20 || call.approved)
    ),
    Test.law("no refund is paid twice", (run) =>
      Bank.useSync(({ refunds }) => refunds.length <= run.callsTo(Refund).length)
    ),
    Test.law("every turn that is done has had its reply", (run) => {
      const sent = run.outbounds.filter(({ content }) => !content.includes("orders.refund: Large")).length
      const hasCrashed = run.turns.some(({ faults }) => faults.some(({ kind }) => kind === "crash"))
      if (mayLoseAReply(run) || (hasCrashed ? sent >= doneTurns(run) : sent === doneTurns(run))) return true
      return `${doneTurns(run)} turns are done, and ${sent} replies were sent.`
    })
  ]
}
