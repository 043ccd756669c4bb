/** What is held up in a session: a model call that waits for a retry, a turn that nothing runs, and queued messages. */
import { useEffect, useState } from "preact/hooks"
import type { Queue } from "../../builtin/http/Api.ts"
import { post } from "../data/api.ts"
import { duration } from "../data/figures.ts"
import type { Retry } from "../data/useTape.ts"
import { Badge, Clipped, Said } from "../parts/Text.tsx"
import { usePost } from "./usePost.tsx"

const Countdown = ({ until }: { until: number }) => {
  const [, redraw] = useState({})
  useEffect(() => {
    const timer = setInterval(() => redraw({}), 1000)
    return () => clearInterval(timer)
  }, [])
  const seconds = Math.ceil((until - Date.now()) / 1000)
  const left = seconds < 90 ? `${seconds} s` : duration(seconds * 1000)
  // A screen reader is told of the retry once, and not of each second.
  return <span aria-live="off">{seconds > 0 ? `Trying again in ${left}.` : "Trying again now."}</span>
}

export const Retrying = ({ retry: { attempt, message, until } }: { retry: Retry }) => (
  <p class="notice" role="status">
    <span>
      <b>
        {attempt === undefined ? "The last try" : `Attempt ${attempt}`} failed. <Countdown until={until} />
      </b>{" "}
      {message}
    </span>
  </p>
)

interface Acting {
  readonly session: string
  readonly isReadOnly: boolean
  readonly isSettled: boolean
  readonly onChange: () => void
}

export const Unfinished = ({ isReadOnly, isSettled, onChange, queue, session }: Acting & { queue: Queue }) => {
  const { alert, attempt, isBusy } = usePost(onChange)
  const resume = async () => ((await post("resume", { session })).resumed ? undefined : "There is nothing to resume.")
  const abandon = async () =>
    (await post("cancel", { session })).cancelled ? undefined : "There is nothing to abandon."
  const hasQueued = queue.messages.some(({ place }) => place !== "current")
  return (
    <section class="notice" aria-label="Unfinished turn">
      <div>
        <b>This turn is unfinished.</b> {queue.problem?.message ?? "The process that was running it has stopped."}
        {hasQueued && !isReadOnly && " The queued messages are taken once you resume or abandon it."}
        {alert}
      </div>
      <fieldset disabled={isReadOnly || isBusy || !isSettled}>
        <button type="button" onClick={() => void attempt(abandon)}>
          Abandon
        </button>
        {!queue.isLive && (
          <button type="button" class="primary" onClick={() => void attempt(resume)}>
            Resume
          </button>
        )}
      </fieldset>
    </section>
  )
}

const PLACES = {
  current: ["next", "Its turn is the next to begin"],
  steer: ["steer", "The model sees it at its next step"],
  follow_up: ["queued", "It is taken when the turns before it end"]
} as const

export const Queued = ({ isReadOnly, isSettled, messages, onChange, session }: Acting & Pick<Queue, "messages">) => {
  const { alert, attempt, isBusy } = usePost(onChange)
  const withdraw = async (key: string) =>
    (await post("cancel", { session, key })).cancelled ? undefined : "That message is no longer waiting."
  return (
    <>
      <ul class="queued" aria-label="Queue">
        {messages.map(({ content, key, place }) => (
          <li key={key} title={PLACES[place][1]}>
            <Badge>{PLACES[place][0]}</Badge>
            <div>
              <Said content={content}>{(text) => <Clipped text={text}>{(shown) => shown}</Clipped>}</Said>
            </div>
            {place !== "current" && (
              <button
                type="button"
                disabled={isReadOnly || isBusy || !isSettled}
                onClick={() => void attempt(() => withdraw(key))}
              >
                Withdraw
              </button>
            )}
          </li>
        ))}
      </ul>
      {alert}
    </>
  )
}
