/** What comes from the keyboard. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { emitKeypressEvents, type Interface, type Key as NodeKey } from "node:readline"

/** A key that was pressed, named as in `ctrl-c` or `meta-return`, or all of a paste, named `paste`. */
export interface Key {
  readonly name: string
  readonly text: string | undefined
  readonly raw: NodeKey
}

const keyOf = (text: string | undefined, raw: NodeKey): Key => ({
  // Node takes Esc for the Alt key too.
  name: raw.name === "escape" ? "escape" : `${raw.ctrl ? "ctrl-" : ""}${raw.meta ? "meta-" : ""}${raw.name ?? ""}`,
  text,
  raw
})

/** How long an Esc may be the start of another key's sequence. Sound: Node needs no more than this of an Interface. */
const PATIENCE = { escapeCodeTimeout: 100 } as unknown as Interface

/** It ends when the terminal goes away. */
export const keys = Stream.callback<Key>((queue) => {
  const { stdin } = process
  let pasted: string | undefined
  const pressed = (text: string | undefined, raw: NodeKey) => {
    if (raw.name === "paste-start") pasted = ""
    else if (pasted === undefined) Queue.offerUnsafe(queue, keyOf(text, raw))
    else if (raw.name !== "paste-end") pasted += raw.sequence ?? ""
    else {
      Queue.offerUnsafe(queue, keyOf(pasted, { name: "paste" }))
      pasted = undefined
    }
  }
  const ended = () => void Queue.endUnsafe(queue)
  return Effect.acquireRelease(
    Effect.sync(() => (emitKeypressEvents(stdin, PATIENCE), stdin.on("keypress", pressed).on("end", ended))),
    () => Effect.sync(() => stdin.off("keypress", pressed).off("end", ended).pause())
  )
})
