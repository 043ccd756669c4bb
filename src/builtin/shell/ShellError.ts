import * as Schema from "effect/Schema"

/** Why a command failed or a job cannot be reached, in words for the model. */
export class ShellError extends Schema.TaggedError<ShellError>()("ShellError", { message: Schema.String }) {}
