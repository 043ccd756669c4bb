/** The slash commands: the stock ones, and those of plugins. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Predicate from "effect/Predicate"
import type { Router } from "../../channel/Router.ts"
import { describe, InvalidInput, StageError } from "../../core/Errors.ts"
import type { Part } from "../../core/Message.ts"
import { checkName } from "../../core/text/names.ts"
import { didYouMean } from "../../core/text/nearest.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import type { SlashCommand } from "../../plugin/values.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import type { AgentRuntime, Contributed } from "../../stage/AgentRuntime.ts"
import type { Environment } from "../../stage/Environment.ts"
import { lengthOf } from "../../tape/operations/sessions.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import type { slashNames } from "../commands/names.ts"
import { type Conversation, freshSession, isWorking, tapeOf } from "./Conversation.ts"
import { costOf } from "./cost.ts"
import { expand } from "./expand.ts"
import { matching, numbered } from "./choices.ts"
import { childJobs } from "./jobs.ts"
import { attachedTo } from "./mentions.ts"
import { modelCommand } from "./modelCommand.ts"
import { runForUser, type Watcher } from "./userCommand.ts"
import { ago, latestSessions } from "./sessions.ts"

/** What a command has the chat do, in this order. Its text may hold anything. */
export interface Reply {
  readonly rows?: ReadonlyArray<ReadonlyArray<string>>
  readonly text?: string
  /** Text whose spacing matters, such as a command's output. */
  readonly verbatim?: string
  readonly clearsScreen?: boolean
  /** A session to go to. */
  readonly session?: string
  /** A message for the agent. */
  readonly prompt?: string
  /** The files that go with it. */
  readonly attached?: ReadonlyArray<Part>
  readonly isExit?: boolean
}

type Work<A> = Effect.Effect<
  A,
  { readonly message: string },
  AgentRuntime | TapeStore | Router | Environment | FileSystem
>

export interface Command {
  readonly name: string
  readonly takes?: string
  readonly description: string
  readonly run: (argument: string) => Work<Reply>
  /** What Tab offers for its argument. */
  readonly choices?: Work<ReadonlyArray<string>>
}

const refuse = (message: string) => new InvalidInput({ message })

const requireIdle = Effect.fnUntraced(function* (conversation: Conversation) {
  // A turn whose end has just been shown is still being recorded.
  if (yield* isWorking(conversation, "500 millis"))
    return yield* refuse("A turn is running. Wait for it, or cancel it with Esc.")
})

const stock = (conversation: Conversation, all: () => ReadonlyArray<Command>) => {
  const { workspace } = conversation.settings
  const lengthAt = (session: string) => TapeStore.use((store) => lengthOf(store, { namespace: workspace, session }))
  const sessionNames = Effect.map(latestSessions(workspace), (found) => found.map(({ session }) => session))
  const idle = requireIdle(conversation)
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

/** These give way to a plugin's command of the same name. */
const givingWay = (conversation: Conversation, commands: ReturnType<typeof stock>): ReadonlyArray<Command> => [
  { ...commands.sessions, name: "resume", description: "The same as /sessions" },
  {
    name: "clear",
    description: "Clear the screen, and start a fresh session",
    run: () => Effect.map(commands.new.run(""), (reply) => ({ ...reply, clearsScreen: true }))
  },
  {
    name: "expand",
    takes: "[N]",
    description: "Show all of the latest call's result, or the Nth from the end",
    run: (argument) => expand(tapeOf(conversation), argument)
  },
  { name: "cost", description: "Show what this session has spent", run: () => costOf(tapeOf(conversation)) }
]

const ofPlugin = (conversation: Conversation, { name, plugin, value }: Contributed<SlashCommand>): Command => {
  const failed = (why: string) =>
    new StageError({ stage: "slash_command", plugin, message: `/${name}, of plugin "${plugin}", ${why}` })
  return {
    name: name.toLowerCase(),
    description: value.description || `A command of the plugin "${plugin}"`,
    run: Effect.fnUntraced(function* (argument: string) {
      const { namespace, session } = tapeOf(conversation)
      const reply = yield* Effect.catchCause(value.run({ argument, namespace, session }), (cause) => {
        const error = Cause.squash(cause)
        // A refusal is already worded for the person.
        return Effect.fail(error instanceof InvalidInput ? error : failed(`failed: ${describe(error)}`))
      })
      if (reply === undefined || reply === null) return {}
      if (Predicate.isString(reply)) return { text: reply }
      return Predicate.isString(reply.prompt)
        ? { prompt: reply.prompt }
        : yield* failed("gave neither text nor a prompt.")
    })
  }
}

/** The shell's `/jobs` knows only of commands. */
const withChildren = (conversation: Conversation, jobs: Command): Command => ({
  ...jobs,
  run: Effect.fnUntraced(function* (argument: string) {
    const rows = yield* childJobs(tapeOf(conversation), argument)
    return argument !== "" && rows.length > 0 ? { rows } : { ...(yield* jobs.run(argument)), rows }
  })
})

/** A path such as `/etc/hosts` is no command, and nor is a line that starts with a space. */
export const commandIn = (line: string) => {
  const [, name, argument = ""] = /^\/([\w:.-]+)(\s.*)?$/s.exec(line) ?? []
  return name === undefined ? undefined : { name: name.toLowerCase(), argument: argument.trim() }
}

/** Markdown's `![image](...)` is no command. */
export const isShellLine = (line: string) => /^!(?!\[\S)\s*[^\s!]/.test(line)

interface Taking {
  /** The line with each long paste still folded. Only what is in sight can be a command or name a file. */
  readonly typed?: string
  /** The line may be anyone's text, since no person typed it. */
  readonly isScript?: boolean
  /** Follows a `!` command as it runs. */
  readonly watcher?: Watcher
}

export const makeCommands = Effect.fnUntraced(function* (conversation: Conversation) {
  const contributed = yield* Capstan.contributions(surfaces.slashCommand)
  const own = stock(conversation, (): ReadonlyArray<Command> => all)
  const fixed: ReadonlyArray<Command> = [
    ...Object.entries(own).map(([name, command]) => ({ name, ...command })),
    ...givingWay(conversation, own).filter(({ name }) => !contributed.some((each) => each.name.toLowerCase() === name)),
    ...contributed.map((each) => {
      const command = ofPlugin(conversation, each)
      return each.plugin === "shell" && each.name === "jobs" ? withChildren(conversation, command) : command
    })
  ]
  let all = fixed
  /** Finds the commands that are only known at run time, which may start a server. */
  const refresh = Effect.gen(function* () {
    const found = [...fixed]
    for (const each of contributed) {
      const more = yield* Effect.catchCause(
        each.value.moreCommands?.(found.map(({ name }) => name)) ?? Effect.succeed([]),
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
      given.name,
      all.map(({ name }) => name),
      "/"
    )
    return Effect.fail(
      refuse(`There is no command /${given.name}.${nearest || " /help lists them."} To send it, start with a space.`)
    )
  }
  const take = Effect.fnUntraced(function* (
    line: string,
    { typed = line, isScript = false, watcher }: Taking
  ): Effect.fn.Return<Reply, Effect.Error<Work<Reply>>, Effect.Services<Work<Reply>>> {
    const notes: Array<string> = []
    if (isShellLine(typed)) {
      if (!isScript || conversation.settings.permission === "allow-all") {
        yield* requireIdle(conversation)
        return { text: yield* runForUser(tapeOf(conversation), line.slice(1).trim(), watcher) }
      }
      notes.push("This line is sent as a message. In a pipe, ! runs a command only with --permission allow-all.")
    }
    const name = commandIn(typed)?.name
    if (name === "help" || (name !== undefined && !fixed.some((each) => each.name === name))) yield* refresh
    const reply: Reply = name === undefined ? { prompt: line } : yield* run(line)
    if (reply.prompt === undefined) return reply
    const { attached, missed } = yield* attachedTo(typed, conversation.settings.workspace, isScript)
    const text = [reply.text ?? [], notes, missed].flat().join("\n")
    return { ...reply, attached, ...(text !== "" && { text }) }
  })
  return { all: () => all, refresh, take }
})
