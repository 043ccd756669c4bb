/** All that a person can do to a session: answer what waits, send, steer and cancel. */
import { useState } from "preact/hooks"
import { exactText } from "../../cli/render/text.ts"
import type { Pending } from "../../core/StreamEvent.ts"
import { failureOf, get, post } from "../data/api.ts"
import { shift } from "../data/route.ts"
import { useLoad } from "../data/useLoad.ts"
import { Arguments } from "../parts/Arguments.tsx"

/** Posts one thing at a time, and keeps what went wrong. */
const usePost = () => {
  const [isBusy, setIsBusy] = useState(false)
  const [problem, setProblem] = useState<string>()
  const send = async (path: string, body: object) => {
    setIsBusy(true)
    setProblem(undefined)
    const answer = await post(path, body).catch((error: unknown) => setProblem(failureOf(error).message))
    setIsBusy(false)
    return answer ?? undefined
  }
  const alert = problem && (
    <p class="failure" role="alert">
      {problem}
    </p>
  )
  return { isBusy, alert, send }
}

interface Asking {
  readonly session: string
  readonly pending: Pending
  readonly isReadOnly: boolean
  readonly onAnswer: () => void
}

const Approval = ({ isReadOnly, onAnswer, pending, session }: Asking) => {
  const { agent, id, name, needsReply, reason } = pending
  const [words, setWords] = useState("")
  const { alert, isBusy, send } = usePost()
  const answer = async (approved: boolean) => {
    const said = words === "" ? {} : approved && needsReply ? { reply: words } : { reason: words }
    if (await send(`approvals/${encodeURIComponent(id)}`, { session, approved, ...said })) onAnswer()
  }
  const prompt = needsReply ? "Your reply" : "A reason, if you like"
  return (
    <section class="approval" aria-label={`Approval of ${name}`}>
      <p>
        <b>{agent ? `${agent}: ${name}` : name}</b> {exactText(reason)}
      </p>
      <div class="asked">
        <Arguments value={pending.arguments} />
      </div>
      {alert}
      <fieldset disabled={isReadOnly || isBusy}>
        <input
          aria-label={prompt}
          placeholder={prompt}
          value={words}
          onInput={(event) => setWords(event.currentTarget.value)}
        />
        <button type="button" onClick={() => void answer(false)}>
          Deny
        </button>
        <button
          type="button"
          class="primary"
          disabled={needsReply && words.trim() === ""}
          onClick={() => void answer(true)}
        >
          {needsReply ? "Reply" : "Approve"}
        </button>
      </fieldset>
    </section>
  )
}

interface Props {
  readonly session: string
  /** How long the tape is. */
  readonly length: number
  readonly isRunning: boolean
  /** Why nothing can be sent. */
  readonly readOnly: string | undefined
}

const RECEIPTS: Record<string, string> = {
  follow_up: "Queued. It is taken when this turn ends.",
  steer: "Sent. The model sees it at its next step."
}

/** What has been typed and not sent outlasts a look at another session. */
const unsent = new Map<string, string>()

export const Composer = ({ isRunning, length, readOnly, session }: Props) => {
  const [text, setText] = useState(unsent.get(session) ?? "")
  const [receipt, setReceipt] = useState("")
  const [answers, setAnswers] = useState(0)
  const { alert, isBusy, send } = usePost()
  const asked = useLoad((signal) => get("approvals", { session }, signal), [length, answers])
  const approvals = asked.value?.approvals ?? []
  const type = (typed: string) => (unsent.set(session, typed), setText(typed))

  const submit = async (admission?: "steer") => {
    if (text.trim() === "" || isBusy) return
    const accepted = await send("messages", { session, content: text, admission })
    if (accepted === undefined) return
    const { action = "", reason = "" } = accepted
    if (action !== "drop" && unsent.get(session) === text) type("")
    setReceipt(action === "drop" ? `The message was dropped. ${reason}` : isRunning ? (RECEIPTS[action] ?? "") : "")
    shift({ session })
  }
  const cancel = async () => {
    const answer = await send("cancel", { session })
    setReceipt(answer?.cancelled === false ? "This server has no work of this session to cancel." : "")
  }
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return
    event.preventDefault()
    void submit(event.ctrlKey || event.metaKey ? "steer" : undefined)
  }
  const isEmpty = text.trim() === ""

  return (
    <footer class="composer">
      <div class="approvals">
        {approvals.map((pending) => (
          <Approval
            key={pending.id}
            session={session}
            pending={pending}
            isReadOnly={readOnly !== undefined}
            onAnswer={() => setAnswers((count) => count + 1)}
          />
        ))}
      </div>
      {alert}
      {readOnly === undefined ? (
        <div class="box">
          <textarea
            id="message"
            aria-label="Message"
            placeholder="Send a message"
            rows={1}
            value={text}
            onInput={(event) => type(event.currentTarget.value)}
            onKeyDown={onKeyDown}
          />
          {(isRunning || approvals.length > 0) && (
            <button type="button" onClick={() => void cancel()}>
              Cancel
            </button>
          )}
          {isRunning && (
            <button type="button" disabled={isEmpty} onClick={() => void submit("steer")}>
              Steer
            </button>
          )}
          <button type="button" class="primary" disabled={isEmpty} onClick={() => void submit()}>
            Send
          </button>
        </div>
      ) : (
        <p class="off">
          <b>Sending is off.</b> {readOnly}
        </p>
      )}
      <p class="faint" role="status">
        {isRunning || !Object.values(RECEIPTS).includes(receipt) ? receipt : ""}
      </p>
    </footer>
  )
}
