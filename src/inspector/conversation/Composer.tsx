/** All that waits in a session, and all that a person can do to it. */
import { useEffect, useState } from "preact/hooks"
import { get } from "../data/api.ts"
import { useLoad } from "../data/useLoad.ts"
import type { useQueue } from "../data/useQueue.ts"
import type { Retry } from "../data/useTape.ts"
import { Approval } from "./Approval.tsx"
import { Queued, Retrying, Unfinished } from "./Held.tsx"
import { MessageBox } from "./MessageBox.tsx"

interface Props {
  readonly session: string
  /** How long the tape is. */
  readonly length: number
  /** The key of the message that began the tape's last turn. */
  readonly begun: string | undefined
  readonly queue: ReturnType<typeof useQueue>
  readonly retry: Retry | undefined
  /** Why nothing can be sent. */
  readonly readOnly: string | undefined
}

const SETTLES_IN = 500

/** False for a moment after cards come or go, so that a click meant for one button cannot land on another. */
const useIsSettled = (layout: string) => {
  const [settled, setSettled] = useState<string>()
  useEffect(() => {
    setSettled(undefined)
    const timer = setTimeout(() => setSettled(layout), SETTLES_IN)
    return () => clearTimeout(timer)
  }, [layout])
  return settled === layout
}

/** However slow a double click is, its second half presses no button. */
const onlyFirstClick = (event: MouseEvent) => event.detail > 1 && event.stopPropagation()

export const Composer = ({ begun, length, queue: { reload, value: queue }, readOnly, retry, session }: Props) => {
  const asked = useLoad((signal) => get("approvals", { session }, signal), [length, queue?.status])
  const approvals = asked.value?.approvals ?? []
  const all = queue?.messages ?? []
  // The conversation shows the messages whose turn has begun.
  const hasBegun = all[0]?.key === begun
  const messages = all.filter(({ place }) => place !== "current" || !hasBegun)
  const deferral =
    queue?.isLive && queue.status === "unfinished" && queue.problem && queue.retryAt !== undefined
      ? { message: queue.problem.message, until: queue.retryAt }
      : undefined
  const awaited = deferral ?? (queue?.status === "running" ? retry : undefined)
  const isUnfinished = queue?.status === "unfinished" && deferral === undefined

  const cards = [approvals.map(({ id }) => id), messages.map(({ key }) => key), isUnfinished]
  const isSettled = useIsSettled(JSON.stringify(cards))
  const onChange = () => (reload(), asked.reload())
  const acting = { session, isSettled, isReadOnly: readOnly !== undefined }

  return (
    <footer class="composer" onClickCapture={onlyFirstClick}>
      {awaited && <Retrying retry={awaited} />}
      {isUnfinished && <Unfinished {...acting} queue={queue} onChange={onChange} />}
      <div class="approvals">
        {approvals.map((pending) => (
          <Approval key={pending.id} {...acting} pending={pending} onAnswer={onChange} />
        ))}
      </div>
      <Queued {...acting} messages={messages} onChange={onChange} />
      {readOnly === undefined ? (
        <MessageBox session={session} queue={queue} approvals={approvals} isSettled={isSettled} onChange={onChange} />
      ) : (
        <p class="off">
          <b>Sending is off.</b> {readOnly}
        </p>
      )}
    </footer>
  )
}
