/** The plugin `cli`: what the command adds to its agent. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { ModelCall } from "../../stage/ModelCall.ts"
import { aside } from "../terminal.ts"
import { labelSecretFiles } from "../turn/attached.ts"
import { impatience } from "./impatience.ts"

const permissions = Effect.promise(() => import("../permissions/command.ts"))

export const ownPlugin = impatience
  .around(ModelCall, "compaction", (request, next) =>
    request.purpose === "summary"
      ? Stream.onStart(next(request), aside("Summarising the older messages, to make room in the context.\n"))
      : next(request)
  )
  .around(ModelCall, "attachments", (request, next) =>
    Stream.onStart(next(request), labelSecretFiles(request.messages))
  )
  .slashCommand(
    "permissions",
    (input) => Effect.flatMap(permissions, ({ permissionsCommand }) => permissionsCommand(input)),
    {
      description: "List the rules for approvals, or with remove NUMBER, remove one",
      givesWay: true
    }
  )
