/** How an `onboard_config` contribution talks to the person who is setting up. */
import * as Effect from "effect/Effect"

/**
 * The questions that `onboardConfig` can put to a person. If nobody is there, each question gets its default at once.
 * If the person leaves, the Effect is interrupted.
 */
export interface Ask {
  /** Asks for a line of text, and trims it. A blank line gives `undefined`. */
  readonly text: (question: string, byDefault?: string) => Effect.Effect<string | undefined>
  /** Asks for a line that is hidden as it is typed. It has no default. */
  readonly secret: (question: string) => Effect.Effect<string | undefined>
  /** Asks for one of the `choices`. The default is `byDefault`, or else the first. */
  readonly choice: <const A extends string>(
    question: string,
    choices: readonly [A, ...Array<A>],
    byDefault?: NoInfer<A>
  ) => Effect.Effect<A>
  /** Asks for yes or no. The default is `byDefault`, or else no. */
  readonly confirm: (question: string, byDefault?: boolean) => Effect.Effect<boolean>
  /** Tells the person something, such as which variable to set. */
  readonly say: (text: string) => Effect.Effect<void>
}

export const unattended: Ask = {
  text: (_, byDefault) => Effect.succeed(byDefault?.trim() || undefined),
  secret: () => Effect.undefined,
  choice: (_, [first], byDefault = first) => Effect.succeed(byDefault),
  confirm: (_, byDefault = false) => Effect.succeed(byDefault),
  say: (text) => Effect.logInfo(text)
}
