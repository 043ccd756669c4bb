/** What the tapes and the ledger say of the messages that were accepted. */
import { Effect } from "effect"
import { textOf } from "effect-capstan/core"
import { readTape, TapeStore, violationsIn } from "effect-capstan/tape"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { replyTo, STALE } from "./model.ts"

const sum = (numbers: ReadonlyArray<number>) => numbers.reduce((a, b) => a + b, 0)

export const audit = Effect.fnUntraced(function* (namespace: string, accepted: ReadonlyMap<string, Array<string>>) {
  const ledger = readFileSync(join(namespace, "ledger"), "utf8").split("\n").filter(Boolean)
  const sessions = yield* Effect.forEach(accepted, ([session, texts]) =>
    Effect.gen(function* () {
      const entries = yield* readTape({ namespace, session })
      const said = entries.flatMap((entry) => (entry.kind === "message" ? [entry.message] : []))
      const answers = texts.map(
        (text) => said.filter(({ role, content }) => role === "assistant" && textOf(content) === replyTo(text)).length
      )
      const queued = yield* TapeStore.use((store) => store.inbox({ namespace, session }))
      return {
        answered: answers.filter((count) => count > 0).length,
        duplicates: sum(answers.map((count) => Math.max(0, count - 1))),
        stale: entries.filter((entry) => JSON.stringify(entry).includes(STALE)).length,
        resumed: entries.filter(({ kind }) => kind === "turn_resumed").length,
        problems: [
          ...violationsIn(entries).map(({ message }) => message),
          ...queued.map(({ key }) => `${key} is still queued.`)
        ].map((problem) => `${session}: ${problem}`)
      }
    })
  )
  return {
    accepted: sum([...accepted.values()].map(({ length }) => length)),
    answered: sum(sessions.map(({ answered }) => answered)),
    duplicates: sum(sessions.map(({ duplicates }) => duplicates)),
    sideEffects: ledger.length,
    repeatedSideEffects: ledger.length - new Set(ledger).size,
    staleWrites: sum(sessions.map(({ stale }) => stale)) + ledger.filter((order) => order === STALE).length,
    resumedTurns: sum(sessions.map(({ resumed }) => resumed)),
    problems: sessions.flatMap(({ problems }) => problems)
  }
})
