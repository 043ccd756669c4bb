/** What the commands that change a session do. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { counted } from "../../builtin/wording.ts"
import { InvalidInput } from "../../core/Errors.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { confirm, isAttended } from "../confirm.ts"
import { table } from "../render/table.ts"
import { oneLine } from "../render/text.ts"
import { print } from "../terminal.ts"
import { type OnSession, onSession, report } from "./inStore.ts"

type With<Key extends string> = OnSession & { readonly [Each in Key]: string | undefined }

/** A turn's id is longer than any position. */
const turnAt = (at: string | undefined) => (at !== undefined && /^\d{1,11}$/.test(at) ? Number(at) : at)

export const fork = ({ as, at, ...input }: With<"as" | "at">) =>
  onSession(input, "change", (tape, settings) =>
    Effect.flatMap(Tapes.fork(tape, { as, at: turnAt(at) }), (made) => report(settings, made, made.session))
  )

export const merge = (input: OnSession) =>
  onSession(input, "change", (tape, settings) =>
    Effect.flatMap(Tapes.merge(tape), (merged) => {
      const left = merged.left === 0 ? "" : ` Not merged, being unfinished: ${counted(merged.left, "turn")}.`
      return report(settings, merged, `Merged ${counted(merged.turns, "turn")} into "${merged.parent}".${left}`)
    })
  )

const stateOf = (text: string) =>
  Effect.mapError(
    Schema.decodeEffect(Schema.fromJsonString(Schema.JsonObject))(text),
    () => new InvalidInput({ message: `--state must be a JSON object, as in --state '{"step": 2}'.` })
  )

export const handoff = ({ name, summary, state, ...input }: With<"summary" | "state"> & { readonly name: string }) =>
  onSession(
    input,
    "change",
    Effect.fnUntraced(function* (tape, settings) {
      const position = yield* Tapes.handoff(tape, {
        name,
        summary,
        state: state === undefined ? undefined : yield* stateOf(state)
      })
      yield* report(settings, { position }, `Context now starts at the anchor "${name}", entry ${position}.`)
    })
  )

export const hide = ({ position: target, reason, ...input }: With<"reason"> & { readonly position: number }) =>
  onSession(input, "change", (tape, settings) =>
    Effect.flatMap(Tapes.hide(tape, target, { reason }), (position) =>
      report(settings, { position, target }, `Entry ${target} is hidden from context and search. It stays on the tape.`)
    )
  )

export const rewind = ({ before, ...input }: With<"before">) =>
  onSession(
    input,
    "change",
    Effect.fnUntraced(function* (tape, settings) {
      const rewound = yield* Tapes.rewind(tape, { before: turnAt(before) })
      const { from, notUndone, turn } = rewound
      const calls = notUndone.length === 0 ? "No tool had changed anything." : "These calls are not undone:"
      yield* report(settings, rewound, `Rewound "${tape.session}" to before turn ${turn}, entry ${from}. ${calls}`)
      if (!settings.json) yield* print(table(notUndone.map((call) => [call.name, JSON.stringify(call.arguments)])))
    })
  )

export const reset = ({ as, ...input }: With<"as">) =>
  onSession(input, "change", (tape, settings) =>
    Effect.flatMap(Tapes.reset(tape, { as }), ({ length, session: archive }) =>
      report(
        settings,
        { archive, length },
        `Reset "${tape.session}". Its ${counted(length, "entry")} are in "${archive}".`
      )
    )
  )

export class Declined extends Data.TaggedError("Declined")<{ readonly message: string }> {}

const confirmDeleting = (session: string) =>
  Effect.gen(function* () {
    if (!isAttended())
      return yield* new InvalidInput({ message: `Deleting cannot be undone. To delete "${session}", add --yes.` })
    const isSure = yield* confirm(`Delete the session "${oneLine(session)}" for good?`)
    if (!isSure) return yield* new Declined({ message: "Nothing was deleted." })
  })

export const remove = ({ yes, ...input }: OnSession & { readonly yes: boolean | undefined }) =>
  onSession(
    input,
    "change",
    Effect.fnUntraced(function* (tape, settings) {
      const { session } = tape
      if (!yes) yield* confirmDeleting(session)
      const length = yield* Tapes.delete(tape)
      yield* report(settings, { session, length }, `Deleted "${session}", with its ${counted(length, "entry")}.`)
    })
  )
