/** What `capstan tape export` and `import` do. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FileSystem from "effect/FileSystem"
import type { PlatformError } from "effect/PlatformError"
import * as Stdio from "effect/Stdio"
import * as Stream from "effect/Stream"
import { counted } from "../../builtin/wording.ts"
import * as Timers from "../../channel/Timers.ts"
import { describe, InvalidInput, StoreError } from "../../core/Errors.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { makeProgress, withProgress } from "../render/progress.ts"
import { printable } from "../render/text.ts"
import type { Flags } from "../config/settings.ts"
import { aside, print } from "../terminal.ts"
import { type OnSession, onSession, onTapes, report } from "./inStore.ts"

/** As usual, `-` is a standard stream and not a file. */
const fileOf = (named: string | undefined) => (named === "-" ? undefined : named)

const cannot = (action: string) => (error: PlatformError) =>
  new InvalidInput({ message: `Cannot ${action}: ${describe(error.cause ?? error)}` })

/** It writes over nothing, and leaves no file unless it is whole. Only its owner can read it, as with a store. */
const writeNew = Effect.fnUntraced(function* <E, R>(path: string, text: Stream.Stream<string, E, R>) {
  const fs = yield* FileSystem.FileSystem
  const file = yield* Effect.mapError(fs.open(path, { flag: "wx", mode: 0o600 }), cannot(`create ${path}`))
  yield* Effect.addFinalizer((exit) => (Exit.isSuccess(exit) ? Effect.void : Effect.ignore(fs.remove(path))))
  const onDisk = Effect.mapError(
    (error: PlatformError) => new StoreError({ reason: "io", message: cannot(`write ${path}`)(error).message })
  )
  yield* Stream.runForEach(text, (piece) => onDisk(file.writeAll(Buffer.from(piece))))
  yield* onDisk(file.sync)
}, Effect.scoped)

export const exportTape = ({
  output: named,
  children,
  ...input
}: OnSession & { readonly output: string | undefined; readonly children: boolean | undefined }) =>
  onSession(
    input,
    "read",
    Effect.fnUntraced(function* (tape, settings) {
      const { session } = tape
      const output = fileOf(named)
      const hasScreen = process.stderr.isTTY && (output !== undefined || !process.stdout.isTTY)
      yield* withProgress(makeProgress("Exported", hasScreen), (onProgress) =>
        Effect.gen(function* () {
          // Within JSON, a control character that is written out reads back the same.
          const lines = Stream.map(Tapes.export(tape, { children, onProgress }), printable)
          yield* output === undefined ? Stream.runForEach(lines, print) : writeNew(output, lines)
        })
      )
      if (output !== undefined) yield* report(settings, { session, output }, `Exported "${session}" to ${output}.`)
      const names = (yield* Timers.list(tape)).map(({ name }) => `"${name}"`)
      if (names.length > 0)
        yield* aside(
          `The export leaves out this session's ${counted(names.length, "timer")} (${names.join(", ")}). After an import, set each again with capstan schedule add.\n`
        )
    })
  )

/** A file that is not there is found out before a store is made for it. */
const bytesOf = Effect.fnUntraced(function* (file: string | undefined) {
  const { stdin, stdinIsTerminal } = yield* Stdio.Stdio
  const fs = yield* FileSystem.FileSystem
  const unreadable = cannot(`read ${file ?? "standard input"}`)
  if (file !== undefined) yield* Effect.mapError(fs.access(file, { readable: true }), unreadable)
  else if (yield* stdinIsTerminal) {
    return yield* new InvalidInput({ message: "There is nothing to import. Name a FILE, or pipe an export in." })
  }
  return Stream.mapError(file === undefined ? stdin : fs.stream(file), unreadable)
})

export const importTape = Effect.fnUntraced(function* (
  named: string | undefined,
  as: string | undefined,
  flags: Flags
) {
  const file = fileOf(named)
  const bytes = yield* bytesOf(file)
  yield* onTapes(flags, "create", (settings) => {
    const where = { namespace: settings.workspace, as, source: file ?? "standard input" }
    return withProgress(makeProgress("Imported", process.stderr.isTTY), (onProgress) =>
      Tapes.import(bytes, { ...where, onProgress })
    ).pipe(
      Effect.flatMap((made) =>
        report(
          settings,
          made,
          `Imported "${made.session}", with ${counted(made.length, "entry")}${made.children ? `, and its children: ${made.children.join(", ")}` : ""}.`
        )
      )
    )
  })
})
