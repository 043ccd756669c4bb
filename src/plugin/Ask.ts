/** How an `onboard_config` contribution talks to the person who is setting up. */
import * as Effect from "effect/Effect"

/** With nobody there, each question has its default at once. One who leaves interrupts it. */
export interface Ask {
  /** A line, trimmed. A blank one is `undefined`. */
  readonly text: (question: string, byDefault?: string) => Effect.Effect<string | undefined>
  /** The same, not shown as it is typed, and with no default. */
  readonly secret: (question: string) => Effect.Effect<string | undefined>
  /** Unless one is given, the default is the first. */
  readonly choice: <const A extends string>(
    question: string,
    choices: readonly [A, ...Array<A>],
    byDefault?: NoInfer<A>
  ) => Effect.Effect<A>
  /** Unless one is given, the default is no. */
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
