/** Sends, steers and cancels. A message never reruns a turn or cancels a call unless the person has said so. */
import { useLayoutEffect, useRef, useState } from "preact/hooks"
import type { Queue } from "../../builtin/http/Api.ts"
import type { Pending } from "../../core/StreamEvent.ts"
import { answerCall, Failure, failureOf, get, post } from "../data/api.ts"
import { shift } from "../data/route.ts"
import { useKept } from "../data/useKept.ts"
import { usePost } from "./usePost.tsx"

interface Props {
  readonly session: string
  readonly queue: Queue | undefined
  readonly approvals: ReadonlyArray<Pending>
  readonly isSettled: boolean
  readonly onChange: () => void
}

/** A message would have the server take up the unfinished turn before it. */
const wouldRerun = (queue: Queue | undefined) => queue?.status === "unfinished" && !queue.isLive

const cancelledBySending = (approvals: ReadonlyArray<Pending>) => approvals.filter((each) => !each.outlastsMessages)

const namesOf = (calls: ReadonlyArray<Pending>) => {
  if (calls.length > 1) return `the ${calls.length} calls that wait above`
  return calls[0]?.needsReply ? "the question above" : "the call that waits above"
}

const freshKey = () => [...crypto.getRandomValues(new BigUint64Array(2))].map((half) => half.toString(36)).join("-")

const UNCONFIRMED = "The message may have arrived. Send it again as it is, and it is taken only once."

export const MessageBox = ({ approvals, isSettled, onChange, queue, session }: Props) => {
  const { keep, latest, text } = useKept(`unsent.${session}`)
  // The last message whose send had no answer, and its idempotency key.
  const [triedText, triedKey] = [useKept(`tried.${session}`), useKept(`key.${session}`)]
  const { alert, attempt, isBusy } = usePost(onChange)
  const [heldBack, setHeldBack] = useState<string>()
  const isEmpty = text.trim() === ""
  const isRunning = queue?.status === "running"
  const atStake = cancelledBySending(approvals)
  const [question, ...otherQuestions] = atStake.filter(({ needsReply }) => needsReply)
  const clear = () => latest() === text && keep("")

  /** `givenUp` are the calls that the person has agreed to cancel. */
  const send = async (admission?: "steer", givenUp: ReadonlyArray<Pending> = []) => {
    // What the page shows may be a second old, or from before a restart.
    const [now, asked] = await Promise.all([get("queue", { session }), get("approvals", { session })])
    const isAgreed = ({ id }: Pending) => givenUp.some((each) => each.id === id)
    const mustAsk = wouldRerun(now) || !cancelledBySending(asked.approvals).every(isAgreed)
    setHeldBack(mustAsk ? text : undefined)
    if (mustAsk) return undefined

    const key = triedText.latest() === text ? triedKey.latest() : freshKey()
    triedText.keep(text)
    triedKey.keep(key)
    const message = { session, content: text, admission }
    const { action, reason = "" } = await post("messages", message, { "idempotency-key": key }).catch(
      (error: unknown) => {
        const { message: why, status } = failureOf(error)
        throw status === 0 || status >= 500 ? new Failure(status, `${why} ${UNCONFIRMED}`) : error
      }
    )
    triedText.keep("")
    triedKey.keep("")
    if (action === "drop") return `The message was dropped. ${reason}`
    clear()
    return shift({ session })
  }
  const submit = (...how: Parameters<typeof send>) => void (isEmpty || attempt(() => send(...how)))
  const reply = async ({ id }: Pending) => {
    await answerCall(session, id, { approved: true, reply: text })
    clear()
  }
  const cancel = async () =>
    (await post("cancel", { session })).cancelled ? undefined : "This server has no work of this session to cancel."
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return
    event.preventDefault()
    submit(event.ctrlKey || event.metaKey ? "steer" : undefined)
  }
  const hindrance = wouldRerun(queue)
    ? "Resume or abandon the unfinished turn first."
    : atStake.length > 0 && "Answer what waits, or send it anyway."
  const maySend = !isEmpty && !isBusy && !hindrance

  // On a short screen, a notice that appears above the box would push it out of sight.
  const box = useRef<HTMLDivElement>(null)
  useLayoutEffect(() => {
    if (box.current?.contains(document.activeElement)) box.current.scrollIntoView({ block: "nearest" })
  }, [isEmpty, isBusy])

  return (
    <>
      {!isEmpty && atStake.length > 0 && (
        <section class="notice" aria-label="Before you send">
          <p role="status">A new message cancels {namesOf(atStake)}.</p>
          <fieldset disabled={isBusy || !isSettled}>
            <button type="button" onClick={() => submit(undefined, atStake)}>
              Send anyway
            </button>
            {question && otherQuestions.length === 0 && (
              <button type="button" class="primary" onClick={() => void attempt(() => reply(question))}>
                Send as the reply
              </button>
            )}
          </fieldset>
        </section>
      )}
      {hindrance && heldBack === text && (
        <p class="failure" role="alert">
          Not sent. {hindrance}
        </p>
      )}
      {alert}
      <div class="box" ref={box}>
        <textarea
          id="message"
          aria-label="Message"
          placeholder={wouldRerun(queue) ? "Resume or abandon the turn first" : "Send a message"}
          rows={1}
          value={text}
          onInput={(event) => keep(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        {(isRunning || approvals.length > 0 || (queue?.isLive && queue.retryAt !== undefined)) && (
          <button type="button" disabled={isBusy} onClick={() => void attempt(cancel)}>
            Cancel
          </button>
        )}
        {isRunning && (
          <button type="button" disabled={!maySend} onClick={() => submit("steer")}>
            Steer
          </button>
        )}
        <button type="button" class="primary" disabled={!maySend} onClick={() => submit()}>
          Send
        </button>
      </div>
    </>
  )
}
