/** What `capstan resume`, `approve` and `deny` do. */
import * as Effect from "effect/Effect"
import * as Approvals from "../../agent/Approvals.ts"
import type { Approval } from "../../agent/tools/answers.ts"
import { InvalidInput, NotFound } from "../../core/Errors.ts"
import { Waiting } from "../../core/TurnResult.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { commandLine } from "../commandLine.ts"
import { requireSandboxOf } from "../config/environment.ts"
import { load, type Loading, orNoPlugins } from "../plugins/load.ts"
import type { Flags, Settings } from "../config/settings.ts"
import { NoStore } from "../config/store.ts"
import { inStore } from "../tape/inStore.ts"
import { OutputError, tell } from "../terminal.ts"
import { openRuntime } from "./openRuntime.ts"
import { beforeTurn, showTurn } from "./showTurn.ts"

const reopen = (session: string, settings: Settings, loading?: Loading) =>
  Effect.tap(openRuntime(settings, "existing", loading), ({ services }) =>
    Effect.provideContext(requireSandboxOf(session, settings), services)
  )

const carryOn = (prepared: Parameters<typeof showTurn>[0]) =>
  showTurn(prepared, Capstan.resumeStream({ namespace: prepared.settings.workspace, session: prepared.session }))

export const resume = Effect.fnUntraced(function* (named: string | undefined, flags: Flags) {
  const prepare = Effect.fnUntraced(function* (settings: Settings) {
    const session = named ?? settings.session
    if (!session) return yield* new InvalidInput({ message: "Name the session, as in capstan resume SESSION." })
    if (flags.session !== undefined && flags.session !== session) {
      return yield* new InvalidInput({ message: "SESSION and --session name two sessions. Give only one." })
    }
    return { session, runtime: yield* reopen(session, settings) }
  })
  yield* carryOn(yield* beforeTurn(flags, prepare))
}, Effect.scoped)

const sayRecorded = (session: string, settings: Settings) => () =>
  tell(
    "Your answer is recorded. Mend the problem below, adding any flag that is missing, and go on with: " +
      `${commandLine(["resume"], session, settings)}\n`
  )

/** The answer is stored before the runtime is opened, so that it is kept whatever goes wrong after. */
export const answer = Effect.fnUntraced(function* (id: string, approval: Approval, flags: Flags) {
  const prepare = Effect.fnUntraced(function* (settings: Settings) {
    const loading = yield* Effect.cached(load(settings))
    const where = { namespace: settings.workspace, session: settings.session }
    const storing = Approvals.answer(id, { ...approval, by: "cli" }, where)
    const { session } = yield* Effect.mapError(
      inStore(settings, yield* orNoPlugins(loading), "existing", storing),
      (error) => {
        if (error instanceof NoStore) return new NotFound({ message: `No call "${id}" is waiting. ${error.message}` })
        // A call that already has a contrary answer is a failure (status 1), and not bad usage (2).
        return error instanceof InvalidInput ? new NotFound({ message: error.message }) : error
      }
    )
    const runtime = yield* Effect.tapError(reopen(session, settings, loading), sayRecorded(session, settings))
    return { session, runtime }
  })
  const prepared = yield* beforeTurn(flags, prepare)
  yield* Effect.tapError(carryOn(prepared), (error) =>
    error instanceof Waiting || error instanceof OutputError
      ? Effect.void
      : sayRecorded(prepared.session, prepared.settings)()
  )
}, Effect.scoped)
