/** The slash commands: the stock ones, and those of plugins. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Router } from "../../channel/Router.ts"
import { describe, InvalidInput, StageError } from "../../core/Errors.ts"
import { checkName } from "../../core/names.ts"
import { didYouMean } from "../../core/nearest.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import type { SlashCommand } from "../../plugin/values.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import type { AgentRuntime, Contributed } from "../../stage/AgentRuntime.ts"
import { lengthOf } from "../../tape/operations/sessions.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import type { slashNames } from "../commands/names.ts"
import { type Conversation, freshSession, isWorking, tapeOf } from "./Conversation.ts"
import { ago, latestSessions } from "./sessions.ts"

/** What a command has the chat do, in this order. Its text may hold anything. */
export interface Reply {
  readonly rows?: ReadonlyArray<ReadonlyArray<string>>
  readonly text?: string
  /** A session to go to. */
  readonly session?: string
  /** A message for the agent. */
  readonly prompt?: string
  readonly isExit?: boolean
}

type Work<A> = Effect.Effect<A, { readonly message: string }, AgentRuntime | TapeStore | Router>

export interface Command {
  readonly name: string
  readonly takes?: string
  readonly description: string
  readonly run: (argument: string) => Work<Reply>
  /** What Tab offers for its argument. */
  readonly choices?: Work<ReadonlyArray<string>>
}

const refuse = (message: string) => new InvalidInput({ message })

/** A choice by its name, or by its number in the list. */
const matching = (names: ReadonlyArray<string>, given: string) =>
  names.includes(given) || !/^\d{1,3}$/.test(given) ? given : names[Number(given) - 1]

const numbered = (at: number, isCurrent: boolean) => [isCurrent ? "*" : "", `${at + 1}`]

const modelCommand = (conversation: Conversation): Omit<Command, "name"> => {
  const { models } = conversation
  const offers = Effect.gen(function* () {
    const { namespace, session } = tapeOf(conversation)
    const about = new Map<string, string>()
    for (const { id, name, description } of (yield* Capstan.modelOptions({ namespace, session })).models)
      about.set(models.specOf(id), [name, description].filter(Boolean).join(": "))
    for (const spec of models.used()) about.set(spec, about.get(spec) ?? "")
    return about
  })
  const choices = Effect.map(offers, (about) => [...about.keys()])
  return {
    takes: "[MODEL]",
    description: "List the models, or use another from the next turn",
    choices,
    run: Effect.fnUntraced(function* (argument: string) {
      if (argument === "") {
        const rows = [...(yield* offers)].map((row, at) => [...numbered(at, row[0] === models.chosen()), ...row])
        return { rows, text: "Switch with /model and a number, or any PROVIDER:ID." }
      }
      const id = matching(yield* choices, argument)
      if (id === undefined) return yield* refuse(`There is no model ${argument}. /model lists them.`)
      yield* models.choose(models.specOf(id))
      return { text: `The next turn uses ${models.chosen()}.` }
    })
  }
}

const stock = (conversation: Conversation, all: () => ReadonlyArray<Command>) => {
  const { workspace } = conversation.settings
  const lengthAt = (session: string) => TapeStore.use((store) => lengthOf(store, { namespace: workspace, session }))
  const sessionNames = Effect.map(latestSessions(workspace), (found) => found.map(({ session }) => session))
  const idle = Effect.gen(function* () {
    // A turn whose end has just been shown is still being recorded.
    if (yield* isWorking(conversation, "500 millis"))
      return yield* refuse("A turn is running. Wait for it, or cancel it with Ctrl-C.")
  })
  /** The session's tape, between its turns. */
  const begun = Effect.gen(function* () {
    yield* idle
    if ((yield* lengthAt(conversation.session)) === 0)
      return yield* refuse("Nothing has been said in this session yet.")
    return tapeOf(conversation)
  })

  return {
    help: {
      description: "Show this list",
      run: () =>
        Effect.succeed({ rows: all().map(({ name, takes = "", description }) => [`/${name} ${takes}`, description]) })
    },
    model: modelCommand(conversation),
    sessions: {
      takes: "[ID]",
      description: "List this workspace's sessions, or go to one",
      choices: sessionNames,
      run: Effect.fnUntraced(function* (argument: string) {
        if (argument === "") {
          const rows = (yield* latestSessions(workspace)).map(({ session, age, opening }, at) => [
            ...numbered(at, session === conversation.session),
            session,
            ago(age),
            opening
          ])
          return {
            rows,
            text: rows.length > 0 ? "Switch with /sessions and a number or an id." : "There are none yet."
          }
        }
        yield* idle
        const session = matching(yield* sessionNames, argument) ?? argument
        if ((yield* lengthAt(session)) > 0) return { session }
        return yield* refuse(`There is no session "${session}". /sessions lists them.`)
      })
    },
    new: {
      takes: "[ID]",
      description: "Start a fresh session",
      run: Effect.fnUntraced(function* (argument: string) {
        const session = argument || freshSession()
        yield* Effect.andThen(idle, checkName("session id", session))
        return (yield* lengthAt(session)) === 0
          ? { session }
          : yield* refuse(`There is a session "${session}" already.`)
      })
    },
    fork: {
      takes: "[ID]",
      description: "Go on in a copy of this session",
      run: Effect.fnUntraced(function* (argument: string) {
        const tape = yield* begun
        const { session } = yield* Tapes.fork(tape, { as: argument || undefined })
        return { text: `Forked "${tape.session}" as "${session}".`, session }
      })
    },
    handoff: {
      takes: "[NOTE]",
      description: "Start the context afresh, from a note of yours",
      run: Effect.fnUntraced(function* (argument: string) {
        yield* Tapes.handoff(yield* begun, { name: "handoff", summary: argument || undefined })
        return { text: `The context starts afresh${argument && ", from your note"}. The tape keeps the rest.` }
      })
    },
    compact: {
      description: "Have the model summarise the older messages",
      run: Effect.fnUntraced(function* () {
        yield* Effect.flatMap(Effect.tap(begun, conversation.models.advance), Capstan.compact)
        return { text: "A summary now stands for the older messages. The tape keeps them." }
      })
    },
    exit: { description: "Leave", run: () => Effect.succeed({ isExit: true }) }
  } satisfies Record<(typeof slashNames)[number], Omit<Command, "name">>
}

const ofPlugin = (conversation: Conversation, { name, plugin, value }: Contributed<SlashCommand>): Command => {
  const failed = (why: string) =>
    new StageError({ stage: "slash_command", plugin, message: `/${name}, of plugin "${plugin}", ${why}` })
  return {
    name: name.toLowerCase(),
    description: value.description || `A command of the plugin "${plugin}"`,
    run: Effect.fnUntraced(function* (argument: string) {
      const { namespace, session } = tapeOf(conversation)
      const reply = yield* Effect.catchCause(value.run({ argument, namespace, session }), (cause) =>
        failed(`failed: ${describe(Cause.squash(cause))}`)
      )
      if (reply === undefined || reply === null) return {}
      if (Predicate.isString(reply)) return { text: reply }
      return Predicate.isString(reply.prompt)
        ? { prompt: reply.prompt }
        : yield* failed("gave neither text nor a prompt.")
    })
  }
}

/** A path such as `/etc/hosts` is no command, and nor is a line that starts with a space. */
export const commandIn = (line: string) => {
  const [, name, argument = ""] = /^\/([\w:.-]+)(\s.*)?$/s.exec(line) ?? []
  return name === undefined ? undefined : { name: name.toLowerCase(), argument: argument.trim() }
}

export const makeCommands = Effect.fnUntraced(function* (conversation: Conversation) {
  const contributed = yield* Capstan.contributions(surfaces.slashCommand)
  const fixed: ReadonlyArray<Command> = [
    ...Object.entries(stock(conversation, () => all)).map(([name, command]) => ({ name, ...command })),
    ...contributed.map((each) => ofPlugin(conversation, each))
  ]
  let all = fixed
  /** Finds the commands that are only known at run time, which may start a server. */
  const refresh = Effect.gen(function* () {
    const found = [...fixed]
    for (const each of contributed) {
      const more = yield* Effect.catchCause(
        each.value.more?.(found.map(({ name }) => name)) ?? Effect.succeed([]),
        (cause) => Effect.as(Effect.logWarning(`Plugin "${each.plugin}" failed to list its commands.`, cause), [])
      )
      found.push(...more.map((value) => ofPlugin(conversation, { ...each, name: value.name, value })))
    }
    all = Arr.dedupeWith(found, (a, b) => a.name === b.name)
  })
  /** Runs the command on a line. Any other line is for the agent. */
  const run = (line: string): Work<Reply> => {
    const given = commandIn(line)
    if (given === undefined) return Effect.succeed({ prompt: line })
    const command = all.find(({ name }) => name === given.name)
    if (command !== undefined) return command.run(given.argument)
    const nearest = didYouMean(
      `/${given.name}`,
      all.map(({ name }) => `/${name}`)
    )
    return Effect.fail(refuse(`There is no command /${given.name}.${nearest} To send it, start with a space.`))
  }
  const take = (line: string) => {
    const name = commandIn(line)?.name
    const isKnown = name === undefined || (name !== "help" && fixed.some((each) => each.name === name))
    return isKnown ? run(line) : Effect.flatMap(refresh, () => run(line))
  }
  return { all: () => all, refresh, take }
})
