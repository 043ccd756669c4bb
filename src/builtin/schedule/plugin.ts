import * as Tool from "effect/ai/Tool"
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Cron from "effect/Cron"
import * as DateTime from "effect/DateTime"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { type Timer, Timers } from "../../channel/index.ts"
import { Envelope, textOf } from "../../core/index.ts"
import { Plugin, Surfaces } from "../../plugin/index.ts"
import { Turn } from "../../stage/index.ts"
import { TapeStore } from "../../tape/index.ts"
import { atLeast } from "../atLeast.ts"
import { type BuiltIn, givingWay } from "../BuiltIn.ts"
import { Harmless } from "../permissions/plugin.ts"
import { machineZone } from "./zone.ts"
import { configured, strictTool } from "../strictTool.ts"

const { optional, String: Text } = Schema

const isZone = (name: string) => Option.isSome(DateTime.zoneFromString(name))
const Zone = Text.check(Schema.makeFilter((name) => isZone(name.trim()) || 'Name a time zone, such as "Europe/Paris"'))

const Config = Plugin.config(
  Schema.Struct({
    zone: optional(Zone),
    maxTimers: atLeast(1),
    minMinutes: atLeast(0),
    /** By channel: what the user must be told of whether anything will be running at the time. */
    caveats: Schema.Record(Text, Text)
  })
)

/** This machine's, if the config names none. */
const usersZone = Config.useSync(({ zone }) => zone?.trim() ?? machineZone())

const addTool = ({ maxTimers, minMinutes }: typeof Config.Service) =>
  strictTool("schedule.add", {
    description:
      "Have a message sent to you later, once or on a schedule. Your answer to it goes to the user. " +
      "Give exactly one of inMinutes, at and cron. " +
      `You may have ${maxTimers} timers, each with 4000 characters of text. A schedule repeats at most every ${minMinutes} minutes.`,
    parameters: Schema.Struct({
      name: Text.annotate({ description: "A short name with no spaces. It replaces a timer of the same name." }),
      text: Schema.NonEmptyString.check(Schema.isMaxLength(4_000)).annotate({
        description: "What you are to do or say then."
      }),
      inMinutes: optional(Schema.Finite.check(Schema.isGreaterThan(0))),
      at: optional(Text.annotate({ description: "An ISO 8601 time with its offset." })),
      cron: optional(Text.annotate({ description: 'Minute, hour, day, month and weekday, such as "0 8 * * 1-5".' })),
      zone: optional(Zone.annotate({ description: "That of cron, if it is not the user's." }))
    }),
    success: Text,
    failure: Text
  })
    .annotate(Harmless, true)
    .annotate(Tool.OpenWorld, false)

const List = strictTool("schedule.list", { description: "List this conversation's timers.", success: Text })
  .annotate(Tool.Readonly, true)
  .annotate(Tool.Destructive, false)
  .annotate(Tool.OpenWorld, false)

const Remove = strictTool("schedule.remove", {
  description: "Remove a timer.",
  parameters: Schema.Struct({ name: Text }),
  success: Text,
  failure: Text
})
  .annotate(Harmless, true)
  .annotate(Tool.Idempotent, true)
  .annotate(Tool.OpenWorld, false)

const DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]

/** With no zone it is this machine's offset, since loading `Intl` would add 15 ms to every start. */
const timeIn = (zone: string | undefined, time: number) => {
  const timeZone = zone ?? DateTime.zoneMakeOffset(-new Date(time).getTimezoneOffset() * 60_000)
  const zoned = DateTime.makeZonedUnsafe(time, { timeZone })
  return `${DAYS[DateTime.getPart(zoned, "weekDay")]} ${DateTime.formatIsoOffset(zoned).replace(/\.\d+/, "")}`
}

const describe = ({ name, at, cron, zone }: Timer, own: string) =>
  `"${name}" fires ${cron === undefined ? "" : `on "${cron}" in ${zone}, next `}on ${timeIn(zone ?? own, at)}.`

/** The minutes between firings, for the names that stand for a cron expression. */
const MINUTES_APART = new Map([
  ["@hourly", 60],
  ["@daily", 1440],
  ["@midnight", 1440],
  ["@weekly", 7 * 1440],
  ["@monthly", 28 * 1440]
])

/** The least number of minutes between two of a schedule's first firings. `Timers.add` explains one that is wrong. */
const closestMinutes = (cron: string) =>
  MINUTES_APART.get(cron.trim().toLowerCase()) ??
  Result.try(() => {
    const firings = Cron.sequence(Cron.parseUnsafe(cron.trim(), "UTC"), 0)
    const times = Arr.makeBy(100, () => firings.next().value.getTime())
    return Math.min(...Arr.zipWith(times, times.slice(1), (a, b) => b - a)) / 60_000
  }).pipe(Result.getOrElse(() => Infinity))

/** The name of the timer whose firing this prompt is, if it is one. */
export const firedIn = (prompt: string) => /^Your timer "(\S+)" has fired\. This is not from the user/.exec(prompt)?.[1]

const add = Effect.fnUntraced(
  function* ({ name, text, inMinutes, at: given, cron, zone }: Tool.Parameters<ReturnType<typeof addTool>>) {
    const [{ caveats, maxTimers, minMinutes }, own, now] = [
      yield* Config,
      yield* usersZone,
      yield* Clock.currentTimeMillis
    ]
    if ([inMinutes, given, cron].filter((each) => each !== undefined).length !== 1)
      return yield* Effect.fail("Give exactly one of inMinutes, at and cron.")
    if (given !== undefined && Date.parse(given) <= now)
      return yield* Effect.fail(`That time has passed. It is ${timeIn(own, now)}.`)
    if (cron !== undefined && closestMinutes(cron) < minMinutes)
      return yield* Effect.fail(`A schedule may fire at most once in ${minMinutes} minutes.`)
    if ((yield* Timers.list()).filter((each) => each.name !== name).length >= maxTimers)
      return yield* Effect.fail(`This conversation has ${maxTimers} timers, which is its limit. Remove one first.`)

    const at = inMinutes === undefined ? given : now + Duration.toMillis(Duration.minutes(inMinutes))
    const { envelope } = yield* Turn
    // Timers that set each other would get round the limit on schedules.
    const isChained = firedIn(textOf(Envelope.content(envelope))) !== undefined
    if (isChained && at !== undefined && new Date(at).getTime() - now < minMinutes * 60_000)
      return yield* Effect.fail(
        `A timer's own turn may not set another for sooner than ${minMinutes} minutes from now.`
      )
    const message = `Your timer "${name}" has fired. This is not from the user, who will see your answer. You wrote: ${text}`
    const timer = yield* Timers.add({ name, message, at, cron, zone: zone ?? own })
    const caveat = caveats[String(Envelope.field(envelope, "channel"))]
    return `${describe(timer, own)}${typeof caveat === "string" ? ` Tell the user: ${caveat}` : ""}`
  },
  Effect.catchTag("InvalidInput", ({ message }) => Effect.fail(message))
)

const list = Effect.fnUntraced(function* () {
  const own = yield* usersZone
  const lines = (yield* Timers.list()).map(
    (timer) => `- ${describe(timer, own)} ${JSON.stringify(textOf(timer.content))}`
  )
  return lines.join("\n") || "There are no timers."
})

const remove = ({ name }: Tool.Parameters<typeof Remove>) =>
  Effect.flatMap(Timers.remove(name), (was) =>
    was ? Effect.succeed(`Removed "${name}".`) : Effect.fail(`There is no timer "${name}".`)
  )

/** It is recorded with the prompt, so no earlier part of a request ever changes, and a provider's cache of that holds. */
const tellTime = Effect.fnUntraced(function* () {
  const zone = (yield* Config).zone?.trim()
  return `It is ${timeIn(zone, yield* Clock.currentTimeMillis)} in the user's time zone${zone ? `, ${zone}` : ""}.`
})

/** The plugin, with a host's own default for `caveats`. */
export const scheduleWith = (caveats: Readonly<Record<string, string>>) =>
  givingWay(
    Plugin.make("schedule")
      .config(Config, { maxTimers: 20, minMinutes: 5, caveats })
      .requires(TapeStore)
      .reminderProvider("time", tellTime)
      .contribute(Surfaces.tool, "schedule.add", configured(Config, addTool, add))
      .tool(List, list)
      .tool(Remove, remove)
  )

/**
 * A plugin with tools that let the model set reminders and schedules for its own session. Each turn is told the time.
 */
export const schedule: BuiltIn = scheduleWith({})
