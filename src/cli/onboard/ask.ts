/** Who answers `capstan onboard`: the person at the terminal, or nobody. */
import * as Prompt from "effect/cli/Prompt"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { type Ask, unattended } from "../../plugin/Ask.ts"
import { oneLine, printable } from "../render/text.ts"
import { tell } from "../terminal.ts"

/** Prompts are drawn on standard output. */
export const canAsk = () => process.stdin.isTTY && process.stdout.isTTY

const orNothing = (line: string) => line.trim() || undefined

export const makeAsk = Effect.map(Effect.context<Prompt.Environment>(), (services): Ask => {
  const say = (text: string) => tell(`${printable(text)}\n`)
  if (!canAsk()) return { ...unattended, say }
  const run = <A>(prompt: Prompt.Prompt<A>) =>
    Effect.provideContext(
      Effect.catch(Prompt.run(prompt), () => Effect.interrupt),
      services
    )
  return {
    say,
    text: (question, byDefault = "") =>
      Effect.map(run(Prompt.String({ message: oneLine(question), default: oneLine(byDefault) })), orNothing),
    secret: (question) =>
      Effect.map(run(Prompt.Password({ message: oneLine(question) })), (line) => orNothing(Redacted.value(line))),
    choice: (question, values, byDefault = values[0]) => {
      const choices = [...new Set(values)].map((value) => ({
        title: oneLine(value),
        value,
        selected: value === byDefault
      }))
      return run(Prompt.Select({ message: oneLine(question), choices, maxPerPage: 15 }))
    },
    // The whole line is read. A prompt that took one key would leave the Enter after a "y" to answer the next.
    confirm: (question, byDefault = false) =>
      Effect.map(
        run(
          Prompt.String({
            message: `${oneLine(question)} ${byDefault ? "[Y/n]" : "[y/N]"}`,
            validate: (line) =>
              /^\s*(y|yes|n|no)?\s*$/i.test(line) ? Effect.succeed(line) : Effect.fail("Say y or n.")
          })
        ),
        (line) => (line.trim() === "" ? byDefault : /y/i.test(line))
      )
  }
})
