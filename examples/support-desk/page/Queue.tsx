/** The refunds that wait for the staff. */
import { useState } from "react"
import { request, usePolled } from "./api.ts"

interface Ask {
  readonly id: string
  readonly session: string
  readonly arguments: { readonly order: number; readonly amount: number }
  readonly reason: string
  readonly until: number
}

const Request = ({ id, session, arguments: { order, amount }, reason, until }: Ask) => {
  const [brief, setBrief] = useState<{ summary?: string; mood?: string }>()
  const [problem, setProblem] = useState<string>()
  const showing = (work: Promise<unknown>) => void work.catch(({ message }) => setProblem(message))

  const answer = (approved: boolean) => request("POST", `/agent/approvals/${id}`, { approved, session })

  /** Each line has all of the summary so far. */
  const summarise = async () => {
    const { body } = await request("POST", `/summaries/${encodeURIComponent(session)}`)
    let rest = ""
    for await (const chunk of body!.pipeThrough(new TextDecoderStream())) {
      const lines = (rest + chunk).split("\n")
      rest = lines.pop()!
      for (const line of lines) setBrief(JSON.parse(line))
    }
  }

  return (
    <article>
      <p>
        Refund ${amount} on order {order}
      </p>
      <p className="note">
        {reason}. Expires {new Date(until).toLocaleString()}.
      </p>
      {brief && (
        <p>
          {brief.summary} {brief.mood && `(${brief.mood})`}
        </p>
      )}
      {problem && <p role="alert">{problem}</p>}
      <button onClick={() => showing(answer(true))}>Approve</button>
      <button onClick={() => showing(answer(false))}>Deny</button>
      <button onClick={() => showing(summarise())}>Summarise</button>
    </article>
  )
}

export const Queue = () => {
  const { approvals = [] } = usePolled<{ approvals: Array<Ask> }>("/agent/approvals") ?? {}
  return (
    <section aria-label="Refunds to approve">
      <h2>Refunds to approve: {approvals.length}</h2>
      {approvals.map((ask) => (
        <Request key={ask.id} {...ask} />
      ))}
    </section>
  )
}
