import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import { tapeFlags as flags, text, toggle, turnFlags } from "../flags.ts"
import { lazily } from "./lazily.ts"

const reading = () => import("../tape/reading.ts")
const changing = () => import("../tape/changing.ts")
const erasing = () => import("../tape/erase.ts")
const transfer = () => import("../tape/transfer.ts")
const replaying = () => import("../tape/replay.ts")

const word = (name: string, description: string) => Argument.String(name).pipe(Argument.withDescription(description))
const optional = (name: string, description: string) => Argument.withDefault(word(name, description), undefined)
const number = (name: string, description: string, otherwise: number) =>
  Flag.Int(name).pipe(
    Flag.withMetavar("N"),
    Flag.withDescription(`${description} (default ${otherwise})`),
    Flag.withDefault(otherwise)
  )

/** A command's description, and then each example as its arguments and what it is for. */
const help =
  (description: string, ...examples: ReadonlyArray<readonly [string, string]>) =>
  <Name extends string, Input, ContextInput, E, R>(self: Command.Command<Name, Input, ContextInput, E, R>) =>
    self.pipe(
      Command.withDescription(description),
      Command.withExamples(examples.map(([rest, description]) => ({ command: `capstan tape ${rest}`, description })))
    )

const session = word("SESSION", "The session's id")

const listInput = {
  caller: text("caller", "CALLER", "Only the sessions that this caller began, as text or JSON"),
  parent: text("parent", "ID", "Only this session's children"),
  offset: number("offset", "How many to skip", 0),
  limit: Flag.Int("limit").pipe(
    Flag.withMetavar("N"),
    Flag.withDescription("How many to list (default: all)"),
    Flag.withDefault(undefined)
  ),
  flags
}

const list = Command.make("list", listInput, ({ flags, ...only }) =>
  lazily(reading, ({ list }) => list(only, flags))
).pipe(
  help(
    "List the workspace's sessions, the latest first.",
    ["list --json | jq -r .session", "Get their ids"],
    ["list --caller ada --limit 10", "See one caller's latest"]
  )
)

const show = Command.make("show", { session, flags }, (input) => lazily(reading, ({ show }) => show(input))).pipe(
  help(
    "Print every entry of a session's tape.",
    ["show notes", "Read a session of this workspace"],
    ["show notes --json | jq .kind", "Get the entries as they are stored"]
  )
)

const requestInput = {
  session,
  position: Argument.Int("POSITION").pipe(
    Argument.withDescription('The number that "tape show" gives a model call (default: the last)'),
    Argument.withDefault(undefined)
  ),
  diff: toggle("diff", "Leave out what the request shares with the one before"),
  flags
}

const request = Command.make("request", requestInput, (input) =>
  lazily(
    () => import("../tape/request.ts"),
    ({ request }) => request(input)
  )
).pipe(
  help(
    "Print what a model was sent, who changed it, and where the cached prefix ends.",
    ["request notes", "Read the session's last request"],
    ["request notes 14 --diff", "See why the call at entry 14 missed the cache"]
  )
)

const searchInput = {
  query: word("QUERY", "Whole words, in quotes, which must all be there"),
  session: text("session", "ID", "The one session to search (default: all)"),
  limit: number("limit", "How many to find", 20),
  flags
}

const search = Command.make("search", searchInput, ({ flags, query, ...where }) =>
  lazily(reading, ({ search }) => search(query, where, flags))
).pipe(help("Find messages and summaries by their words.", ['search "refund order"', "Search every session"]))

const follow = Command.make(
  "follow",
  { session, from: number("from", "The position to start at", 0), flags },
  (input) => lazily(reading, ({ follow }) => follow(input))
).pipe(help("Print a session's entries as they are written.", ["follow notes", "Watch it until Ctrl-C"]))

const forkInput = {
  session,
  at: text("at", "POSITION", "Any entry of the last turn to keep, or its id (default: the last completed turn)"),
  as: text("as", "ID", "The fork's id (default: SESSION.fork-N)"),
  flags
}

const fork = Command.make("fork", forkInput, (input) => lazily(changing, ({ fork }) => fork(input))).pipe(
  help("Copy a session up to a completed turn, and print the copy's id.", [
    "fork notes --at 5 --as retry",
    "Try another way from the turn that holds entry 5"
  ])
)

const merge = Command.make("merge", { session: word("FORK", "The fork's id"), flags }, (input) =>
  lazily(changing, ({ merge }) => merge(input))
).pipe(help("Append a fork's completed turns to its parent.", ["merge retry", "Bring the fork named retry back"]))

const handoffInput = {
  session,
  name: word("NAME", "A name for the anchor"),
  summary: text("summary", "TEXT", "What the model sees in place of everything earlier"),
  state: text("state", "JSON", "An object that the model sees too"),
  flags
}

const handoff = Command.make("handoff", handoffInput, (input) =>
  lazily(changing, ({ handoff }) => handoff(input))
).pipe(
  help("Start a session's context afresh, from an anchor.", [
    'handoff notes review --summary "The draft is in plan.md."',
    "Begin a new phase"
  ])
)

const hideInput = {
  session,
  position: Argument.Int("POSITION").pipe(Argument.withDescription('The number that "tape show" gives the entry')),
  reason: text("reason", "TEXT", "Why, for the record"),
  flags
}

const hide = Command.make("hide", hideInput, (input) => lazily(changing, ({ hide }) => hide(input))).pipe(
  help("Take a message or an anchor out of context and search.", ["hide notes 2", "Stop sending entry 2 to the model"])
)

const resetInput = { session, as: text("as", "ID", "The archive's id (default: SESSION.archive-N)"), flags }

const reset = Command.make("reset", resetInput, (input) => lazily(changing, ({ reset }) => reset(input))).pipe(
  help("Move a session's entries to an archive, and leave it empty.", ["reset notes", "Start again under the same id"])
)

const remove = Command.make("delete", { session, yes: toggle("yes", "Do not ask first"), flags }, (input) =>
  lazily(changing, ({ remove }) => remove(input))
).pipe(
  help("Remove a session and its sidecars. To remove its children and forks too, use erase.", [
    "delete notes --yes",
    "From a script"
  ])
)

const eraseInput = {
  session: optional("SESSION", "The session's id"),
  caller: text(
    "caller",
    "CALLER",
    "In place of SESSION: every session that this caller has written in, as text or JSON"
  ),
  dryRun: toggle("dry-run", "Only print which sessions would go"),
  yes: toggle("yes", "Do not ask first"),
  flags
}

const erase = Command.make("erase", eraseInput, (input) => lazily(erasing, ({ erase }) => erase(input))).pipe(
  help(
    "Remove a session with its children, forks and archives, and clear it from the store's files.",
    ["erase notes --yes", "From a script"],
    ["erase --caller ada --dry-run", "See what erasing a person would take"]
  )
)

const rewindInput = {
  session,
  before: text("before", "TURN", "The first turn to take back: its id, or any entry's position (default: the last)"),
  flags
}

const rewind = Command.make("rewind", rewindInput, (input) => lazily(changing, ({ rewind }) => rewind(input))).pipe(
  help("Take turns out of a session's context, and print what their tools have done, which is not undone.", [
    "rewind notes --before 5",
    "Go back to before the turn that holds entry 5"
  ])
)

const output = text("output", "FILE", "A new file to write (default: standard output)")

const children = toggle("children", "Include its children, and theirs")

const exporting = Command.make("export", { session, output, children, flags }, (input) =>
  lazily(transfer, ({ exportTape }) => exportTape(input))
).pipe(help("Write a session, with its sidecars, as JSON lines.", ["export notes --output notes.jsonl", "Keep a copy"]))

const importInput = {
  file: optional("FILE", "An export (default: standard input)"),
  as: text("as", "ID", "The new session's id (default: the one in the export)"),
  flags
}

const importing = Command.make("import", importInput, ({ as, file, flags }) =>
  lazily(transfer, ({ importTape }) => importTape(file, as, flags))
).pipe(
  help(
    "Make a new session from an export.",
    ["import notes.jsonl --as copy", "Give it another id"],
    ["export notes | capstan tape import --store jsonl:tapes", "Copy a session to another store"]
  )
)

const verify = Command.make("verify", { session: optional("SESSION", "The session (default: all)"), flags }, (input) =>
  lazily(reading, ({ verify }) => verify(input.session, input.flags))
).pipe(help("Check tapes against the laws, and exit with 1 if any is broken.", ["verify", "Check the whole workspace"]))

const replayInput = {
  session,
  flags: { ...flags, permission: turnFlags.permission, contextTokens: turnFlags.contextTokens }
}

const replay = Command.make("replay", replayInput, (input) => lazily(replaying, ({ replay }) => replay(input))).pipe(
  help("Take today's agent through a session, with no model and no tool, and exit with 1 if it differs.", [
    "replay notes --plugin ./tone.ts",
    "See what a plugin would change"
  ])
)

export const tape: Command.Command<"tape", {}, {}, unknown, Command.Environment> = Command.make("tape").pipe(
  help("Read, change and move the records of sessions.", ["show notes", "Print the session named notes"]),
  Command.withSubcommands([
    list,
    show,
    request,
    search,
    follow,
    fork,
    merge,
    handoff,
    hide,
    rewind,
    reset,
    remove,
    erase,
    exporting,
    importing,
    verify,
    replay
  ])
)
