/** Users switch over these exhaustively, so none may gain a case. `npm run compat` compares all the other exports. */
import type { Effect, Scope, Stream } from "effect"
import type { Verdict } from "effect-capstan"
import type { Decision } from "effect-capstan/agent"
import type { Activity, RouterService } from "effect-capstan/channel"
import type { Api, SessionEvent } from "effect-capstan/http"
import type { BoundTool } from "effect-capstan/plugin"
import type { Fault } from "effect-capstan/testing"
import type { Tool, Toolkit } from "effect/ai"
import type { HttpApiClient } from "effect/http-api"
import { expectTypeOf } from "vitest"

expectTypeOf<Verdict["kind"]>().toEqualTypeOf<"allow" | "deny" | "ask">()
expectTypeOf<Decision["kind"]>().toEqualTypeOf<"call_model" | "call_tools" | "finish" | "wait">()
expectTypeOf<Fault["kind"]>().toEqualTypeOf<"model" | "store" | "crash" | "interrupt" | "delay">()

// With no `include`, the type that the caller expects brings in no further kinds of event.
export const watching = (router: RouterService): Effect.Effect<Stream.Stream<Activity>, never, Scope.Scope> =>
  router.watch({ session: "s" })

export const following = (
  client: HttpApiClient.ForApi<typeof Api>
): Effect.Effect<Stream.Stream<{ readonly data: SessionEvent }, unknown>, unknown> =>
  client.events({ headers: {}, query: { session: "s" } })

// A test may call a bound handler with Effect's own context, in which the call's id is optional.
expectTypeOf<Toolkit.HandlerContext<Tool.Any>>().toExtend<Parameters<BoundTool["handler"]>[1]>()
