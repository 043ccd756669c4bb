/** A call that waits for a person: an approval, or a question. */
import * as Predicate from "effect/Predicate"
import { exactText } from "../../cli/render/text.ts"
import type { Pending } from "../../core/StreamEvent.ts"
import { answerCall } from "../data/api.ts"
import { useKept } from "../data/useKept.ts"
import { Arguments } from "../parts/Arguments.tsx"
import { usePost } from "./usePost.tsx"

interface Props {
  readonly session: string
  readonly pending: Pending
  readonly isReadOnly: boolean
  readonly isSettled: boolean
  readonly onAnswer: () => void
}

/** A question's words and the replies that it suggests, apart from its other arguments. */
const partsOf = ({ arguments: given, needsReply }: Pending) => {
  if (!needsReply || !Predicate.isObject(given)) return { choices: [], rest: given }
  const question = Predicate.isString(given.question) ? given.question : undefined
  const choices = Array.isArray(given.choices) && given.choices.every(Predicate.isString) ? given.choices : undefined
  const isShown = (name: string) => (name === "question" && question) || (name === "choices" && choices)
  const rest = Object.fromEntries(Object.entries(given).filter(([name]) => !isShown(name)))
  return { question, choices: choices ?? [], rest }
}

export const Approval = ({ isReadOnly, isSettled, onAnswer, pending, session }: Props) => {
  const { agent, id, name, needsReply, reason } = pending
  const { choices, question, rest } = partsOf(pending)
  const { keep, text } = useKept(`answer.${session}.${id}`)
  const { alert, attempt, isBusy } = usePost(onAnswer)
  const answer = (approved: boolean, words = text) =>
    void attempt(async () => {
      const said = words === "" ? {} : approved && needsReply ? { reply: words } : { reason: words }
      await answerCall(session, id, { approved, ...said })
      keep("")
    })
  const mayApprove = !needsReply || text.trim() !== ""
  // Words beside an approval may be a reason to deny it, so Enter sends only a reply.
  const onKeyDown = ({ isComposing, key }: KeyboardEvent) => {
    if (key === "Enter" && !isComposing && needsReply && mayApprove) answer(true)
  }
  const prompt = needsReply ? "Your reply" : "A reason, if you like"
  return (
    <section class="approval" aria-label={`${needsReply ? "Question from" : "Approval of"} ${name}`}>
      <p>
        <b>{agent ? `${agent}: ${name}` : name}</b> {reason !== question && exactText(reason)}
      </p>
      <div class="asked">
        {question && <p class="question">{exactText(question)}</p>}
        <Arguments value={rest} />
      </div>
      {choices.length > 0 && (
        <fieldset class="choices" aria-label="Choices" disabled={isReadOnly || isBusy || !isSettled}>
          {choices.map((choice) => (
            <button type="button" onClick={() => answer(true, choice)}>
              {exactText(choice)}
            </button>
          ))}
        </fieldset>
      )}
      {alert}
      <fieldset disabled={isReadOnly || isBusy}>
        <input
          aria-label={prompt}
          placeholder={prompt}
          value={text}
          onInput={(event) => keep(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        <button type="button" disabled={!isSettled} onClick={() => answer(false)}>
          Deny
        </button>
        <button type="button" class="primary" disabled={!isSettled || !mayApprove} onClick={() => answer(true)}>
          {needsReply ? "Reply" : "Approve"}
        </button>
      </fieldset>
    </section>
  )
}
