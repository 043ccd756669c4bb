/** What `capstan schedule` does. */
import * as Effect from "effect/Effect"
import { machineZone } from "../builtin/schedule/zone.ts"
import * as Timers from "../channel/Timers.ts"
import { clip } from "../core/text/clip.ts"
import { InvalidInput, NotFound } from "../core/Errors.ts"
import { textOf } from "../core/Message.ts"
import { didYouMean } from "../core/text/nearest.ts"
import * as surfaces from "../plugin/surfaces.ts"
import type { Timer } from "../session/timers.ts"
import { table } from "./render/table.ts"
import { jsonLine } from "./render/text.ts"
import type { Flags, Settings } from "./config/settings.ts"
import { onTapes, orNone, report } from "./tape/inStore.ts"
import { aside, print } from "./terminal.ts"

/** A schedule, as a flag or config.toml gives it. */
interface Given {
  readonly message: string
  readonly zone?: string | undefined
  readonly session?: string | undefined
  readonly channel?: string | undefined
  readonly chat?: string | number | undefined
}

/** It is in this machine's time zone, and in the session of its address or else one of its own name. */
export const scheduleOf = <A extends Given>(name: string, { channel, chat, message, session, zone, ...rest }: A) => ({
  ...rest,
  message: { content: message, ...(channel !== undefined && { channel }), ...(chat !== undefined && { chatId: chat }) },
  session: session ?? (channel === undefined ? name : undefined),
  zone: zone ?? machineZone()
})

/** The channels that a gateway would open. */
export const channelsOf = ({ gateway }: Settings, contributed: ReadonlyArray<{ readonly name: string }>) =>
  ["http", ...contributed.map(({ name }) => name)].filter((name) => gateway.channels?.includes(name) ?? true)

/** Why a schedule's reply could reach nobody, if it could not. */
export const whyUnreachable = (name: string, { channel, chat }: Given, channels: ReadonlyArray<string>) => {
  if (channel === undefined ? chat === undefined : channels.includes(channel)) return undefined
  const problem =
    channel === undefined
      ? "has a chat and no channel"
      : `names the channel "${channel}", which the gateway does not run`
  return `The schedule "${name}" ${problem}. The channels are: ${channels.join(", ")}.`
}

const timeOf = ({ at }: Timer) => new Date(at).toISOString()

const WIDEST = 60

const printTimers = Effect.fnUntraced(function* ({ json, session, workspace }: Settings) {
  const timers = yield* Timers.list({ namespace: workspace, session })
  if (json) return yield* print(timers.map(jsonLine).join(""))
  if (timers.length === 0) return yield* aside("There are no timers.\n")
  const rows = timers.map((each) => [
    each.name,
    each.session,
    timeOf(each),
    each.cron === undefined ? "once" : `${each.cron} ${each.zone}`,
    clip(textOf(each.content), WIDEST)
  ])
  yield* print(table([["name", "session", "next", "repeats", "message"], ...rows]))
})

export const list = (flags: Flags) => orNone(onTapes(flags, "read", printTimers))

export const add = (name: string, given: Given & Pick<Timers.Options, "at" | "cron" | "missed">, flags: Flags) =>
  onTapes(
    flags,
    "create",
    Effect.fnUntraced(function* (settings, set) {
      const message = whyUnreachable(name, given, channelsOf(settings, set.on(surfaces.channel)))
      if (message !== undefined) return yield* new InvalidInput({ message })
      const timer = yield* Timers.add({
        ...scheduleOf(name, { ...given, session: settings.session }),
        name,
        namespace: settings.workspace
      })
      yield* report(settings, timer, `"${name}" next fires at ${timeOf(timer)}, in the session "${timer.session}".`)
      yield* aside("It fires only while capstan gateway is running for this workspace.\n")
    })
  )

export const remove = (name: string, flags: Flags) =>
  onTapes(
    flags,
    "change",
    Effect.fnUntraced(function* (settings) {
      const all = yield* Timers.list({ namespace: settings.workspace, session: settings.session })
      const [timer, other] = all.filter((each) => each.name === name)
      if (timer === undefined)
        return yield* new NotFound({
          message: `There is no timer "${name}".${didYouMean(
            name,
            all.map((each) => each.name)
          )}`
        })
      if (other !== undefined)
        return yield* new InvalidInput({
          message: `The sessions "${timer.session}" and "${other.session}" both have a timer "${name}". Name one with --session.`
        })
      yield* Timers.remove(name, timer)
      yield* report(settings, timer, `Removed "${name}".`)
    })
  )
