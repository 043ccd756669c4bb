/** Whether the store opens, and what in it waits. */
import * as Effect from "effect/Effect"
import { accessSync, constants, existsSync, statSync } from "node:fs"
import { dirname } from "node:path"
import * as Approvals from "../../agent/Approvals.ts"
import { counted } from "../../builtin/wording.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { onDisk } from "../../tape/store/fileErrors.ts"
import { readHeld } from "../../tape/Tape.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { FORMAT_VERSION, TapeStore } from "../../tape/TapeStore.ts"
import { lastTurn } from "../../tape/turns.ts"
import { commandLine } from "../commandLine.ts"
import type { Settings } from "../config/settings.ts"
import { chooseStore, NoStore } from "../config/store.ts"
import { inStore } from "../tape/inStore.ts"
import type { Report } from "./Report.ts"

/** Of each kind of waiting work. */
const MOST_SHOWN = 10

const nearestTo = (path: string): string =>
  existsSync(path) || path === dirname(path) ? path : nearestTo(dirname(path))

const isEmptyFile = (path: string) => statSync(path).isFile() && statSync(path).size === 0

const findWork = Effect.fnUntraced(function* (report: Report, settings: Settings, name: string) {
  const { workspace: namespace } = settings
  const store = yield* TapeStore
  const sessions = yield* Tapes.list(namespace)
  report.add(
    "ok",
    `${name} opens, in format ${FORMAT_VERSION}. This workspace has ${counted(sessions.length, "session")}.`
  )
  const warn = (messages: ReadonlyArray<string>, more: string) => {
    for (const message of messages.slice(0, MOST_SHOWN)) report.add("warning", message)
    if (messages.length > MOST_SHOWN) report.add("warning", `And ${messages.length - MOST_SHOWN} more ${more}.`)
  }

  const unfinished: Array<string> = []
  for (const { session } of sessions) {
    const turn = lastTurn((yield* report.attempt(readHeld(store, { namespace, session }))) ?? [])
    // A child is carried on by its parent.
    if (turn === undefined || turn.end !== undefined || turn.start.parent !== undefined) continue
    const resume = commandLine(["resume"], session, settings)
    unfinished.push(`A turn of "${session}" is running, or was cut off. To finish it: ${resume}`)
  }
  warn(unfinished, "unfinished turns")
  const waiting = yield* Approvals.list({ namespace })
  warn(
    waiting.map(
      ({ id, name, session }) => `${name} (${id}) waits for a person: ${commandLine(["approvals"], session, settings)}`
    ),
    "calls that wait"
  )
  warn(
    (yield* store.inboxes(namespace)).map(
      ({ session }) => `"${session}" has input queued, which its next turn or "capstan gateway" takes up.`
    ),
    "sessions with input queued"
  )
})

export const checkStore = Effect.fnUntraced(function* (
  report: Report,
  settings: Settings,
  set: PluginSet,
  connect: boolean
) {
  const { isDurable, isRemote, path } = yield* chooseStore(settings, "existing", set)
  if (!isDurable) return report.add("ok", "Tapes are kept in memory, and end with each command.")
  if (path !== undefined) {
    const nearest = nearestTo(path)
    const writable = onDisk(path, () => accessSync(nearest === path ? path : `${nearest}/.`, constants.W_OK))
    if ((yield* report.attempt(Effect.as(writable, true))) === undefined && nearest !== path) return
    // Opening an empty file would make a store of it.
    if (nearest !== path || isEmptyFile(path)) return report.add("ok", `${path} will be made by the first turn.`)
  }
  if (!connect && isRemote) return report.add("skipped", "The store is on a server. To open it, add --connect.")
  if (!connect && (path === undefined || set.on(surfaces.aroundStore).length > 0))
    return report.add("skipped", "A plugin keeps or wraps the store. To open it, add --connect.")
  const name = path ?? (isRemote ? "The Postgres store" : "The plugin's store")
  yield* Effect.catchIf(
    inStore(settings, set, "existing", findWork(report, settings, name)),
    (error) => error instanceof NoStore,
    ({ message }) => Effect.sync(() => report.add("ok", `${message} The first turn will make it.`))
  )
})
