/** Sends a turn's reply, its failure, or what it has to ask. */
import * as Effect from "effect/Effect"
import type { Outbound } from "../../channel/index.ts"
import { InvalidInput } from "../../core/index.ts"
import { contentAsText } from "../wording.ts"
import type { Drafts } from "./drafts.ts"
import type { Outbox } from "./Outbox.ts"
import { pagesOf } from "./pages.ts"
import { placeFor } from "./Place.ts"
import { promptFor } from "./prompts.ts"

export const makeSend = (outbox: Outbox, drafts: Drafts) => {
  /** By session, the calls that have been put to its chat. A turn that has had one answer waits again for the rest. */
  const asked = new Map<string, ReadonlyArray<string>>()

  return Effect.fnUntraced(function* ({ content, envelope, inbound, pending, status }: Outbound) {
    const place = placeFor(envelope.chatId, inbound)
    if (place === undefined)
      return yield* new InvalidInput({ message: "The chatId must be a chat's numeric id, or CHAT/TOPIC." })
    const isAnswer = inbound !== undefined && inbound.envelope.chatId === envelope.chatId
    const draft = isAnswer ? drafts.close(inbound) : undefined
    const overDraft = () => draft?.messageId

    if (!isAnswer || status !== "waiting") {
      if (isAnswer) asked.delete(inbound.session)
      const pages = yield* pagesOf(contentAsText(content))
      return yield* outbox.deliver(place, pages.length > 0 ? pages : [{ text: "(The reply is empty.)" }], overDraft)
    }

    // What the model said before its calls stays, and each request is a new message, so that it makes a sound.
    const { session } = inbound
    const said = [...(yield* pagesOf(draft?.text ?? ""))]
    if (pending.length === 0) said.push(...(yield* pagesOf(contentAsText(content))))
    const prompts = pending.flatMap((each) => (asked.get(session)?.includes(each.id) ? [] : promptFor(each, session)))
    yield* outbox.deliver(place, [...said, ...prompts], overDraft)
    return void asked.set(
      session,
      pending.map(({ id }) => id)
    )
  })
}
