/** What one server offers at present, or why it offers nothing. */
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Option from "effect/Option"
import { isDeepStrictEqual } from "node:util"
import { type Call, makeCall } from "./call.ts"
import { timeoutsOf } from "./config.ts"
import { within } from "./link.ts"
import { type Listing, readListing } from "./listing.ts"
import { type Declared, reach, type Server } from "./server.ts"
import { type Offer, offersOf } from "./tools.ts"

/** What a server has listed. It is the same object for as long as the server lists the same. */
export interface Offered {
  readonly server: Server
  readonly listing: Listing
  readonly tools: ReadonlyArray<Offer>
  readonly warnings: ReadonlyArray<string>
}

export interface State {
  readonly alias: string
  /** It stands while the server is down, so that requests keep their prefix. */
  readonly offered?: Offered | undefined
  /** Why the last try to reach the server failed. */
  readonly problem?: string | undefined
}

/** How long a turn waits for a server, after the first try. */
const PATIENCE = "2 seconds"

const leftOut = (alias: string, why: string) =>
  Effect.logWarning(`The tools of MCP server "${alias}" are left out. ${why}`)

const offeredBy = Effect.fnUntraced(function* (
  server: Server,
  call: Call,
  listing: Listing,
  before: Offered | undefined
) {
  if (before !== undefined && isDeepStrictEqual(before.listing, listing)) return before
  const { offers, skipped } = offersOf(server, call, listing)
  const warnings = skipped.map(({ kind, name, problem }) =>
    server.tell(`The ${kind} "${name}" of MCP server "${server.alias}" is left out: ${problem}`)
  )
  for (const warning of warnings) if (!before?.warnings.includes(warning)) yield* Effect.logWarning(warning)
  return { server, listing, tools: offers, warnings }
})

/** Gives an Effect of a server's state, which starts the server, and reads its lists again if they may have changed. */
export const openServer = Effect.fnUntraced(
  function* (declared: Declared) {
    const server = yield* reach(declared)
    const { alias, link, settings, tell } = server
    const call = makeCall(server)
    let state: State = { alias }
    let isStale = Effect.succeed(true)

    const read = Effect.gen(function* () {
      const connection = yield* link
      const hasChanged = yield* connection.watch
      const listing = yield* readListing(connection, within(timeoutsOf(settings).start, "start-timeout"))
      state = { alias, offered: yield* offeredBy(server, call, listing, state.offered) }
      isStale = hasChanged
    }).pipe(
      Effect.scoped,
      Effect.catch(({ message }) => {
        // The wait before the next try is no news.
        const [before, problem] = [state, tell(message.replace(/^It can be tried again .*? try: /, ""))]
        state = { ...before, problem }
        if (problem === before.problem) return Effect.void
        return before.offered
          ? Effect.logWarning(`The MCP server "${alias}" is down. ${problem}`)
          : leftOut(alias, problem)
      })
    )
    const [reading, waiting] = [yield* FiberHandle.make<void, never>(), yield* FiberHandle.make<unknown, never>()]
    return Effect.gen(function* () {
      if (Option.isNone(FiberHandle.getUnsafe(reading)) && (yield* isStale)) {
        const [isFirst, done] = [!state.offered && !state.problem, FiberHandle.awaitEmpty(reading)]
        yield* FiberHandle.run(reading, read, { onlyIfMissing: true })
        // Turns share this wait, so a server that hangs holds up only those of the first moments.
        yield* FiberHandle.run(waiting, isFirst ? done : Effect.timeoutOption(done, PATIENCE), { onlyIfMissing: true })
      }
      yield* FiberHandle.awaitEmpty(waiting)
      return state
    })
  },
  (opening, { alias }) =>
    Effect.catch(opening, ({ message }) =>
      Effect.as(leftOut(alias, message), Effect.succeed<State>({ alias, problem: message }))
    )
)
