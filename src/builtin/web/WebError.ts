import * as Schema from "effect/Schema"

/** Why a page cannot be had, in words for the model. */
export class WebError extends Schema.TaggedError<WebError>()("WebError", { message: Schema.String }) {}

export const refuse = (message: string) => new WebError({ message })
