/** A customer's conversation. */
import { useChat } from "@ai-sdk/react"
import { DefaultChatTransport, getToolName, isFileUIPart, isToolUIPart, type UIMessage } from "ai"
import { type SubmitEvent, useEffect, useRef, useState } from "react"
import type { Order } from "../Orders.ts"
import { headers, request, usePolled, user } from "./api.ts"

interface Saved {
  readonly id: string
  readonly messages: Array<UIMessage>
}

// The page keeps its own copy of the messages. A cache has room for attachments, and localStorage has not.
const storage = await caches.open(user)

export const loadChat = async (): Promise<Saved> =>
  (await storage.match("/chat"))?.json() ?? { id: crypto.randomUUID(), messages: [] }

const forgetMe = async () => {
  await request("DELETE", "/me")
  await caches.delete(user)
  location.reload()
}

const transport = new DefaultChatTransport({
  api: "/agent/chat",
  headers,
  // The server has the history, so old attachments are not sent again.
  prepareSendMessagesRequest: ({ messages, ...rest }) => ({ body: { ...rest, messages: messages.slice(-1) } })
})

const Part = ({ part }: { part: UIMessage["parts"][number] }) => {
  if (part.type === "text") return <p>{part.text}</p>
  if (part.type === "file") return <p className="note">Attached: {part.filename}</p>
  if (!isToolUIPart(part)) return null
  if (part.state === "approval-requested") return <p className="note">Sent to our staff for approval.</p>
  if (part.state === "output-error") return <p className="note">{part.errorText}</p>
  if (part.state !== "output-available") return null
  if (getToolName(part) === "agent.handoff") return <p className="note">Passed to a colleague.</p>
  if (getToolName(part) === "refund") return <p className="note">{String(part.output)}</p>
  return (
    <ul>
      {(part.output as Array<Order>).map(({ id, item, price, refunded }) => (
        <li key={id}>
          Order {id}: {item}, ${price} {refunded > 0 && `($${refunded} refunded)`}
        </li>
      ))}
    </ul>
  )
}

export const Chat = ({ saved }: { saved: Saved }) => {
  const [text, setText] = useState("")
  const [editing, setEditing] = useState<UIMessage>()
  const [notice, setNotice] = useState<string>()
  /** The requests that, as far as this page knows, are still with the staff. */
  const asked = useRef<Array<string>>([])
  const { id, messages, status, error, sendMessage, regenerate, resumeStream } = useChat({
    ...saved,
    transport,
    resume: true,
    onFinish: ({ message }) => {
      for (const part of message.parts)
        if (isToolUIPart(part) && part.state === "approval-requested") asked.current.push(part.approval.id)
    },
    onData: ({ type, data }) => {
      if (type !== "data-rewound") return
      const { notUndone } = data as { notUndone: Array<{ name: string }> }
      if (notUndone.some(({ name }) => name === "refund")) setNotice("A refund that was already made still stands.")
    }
  })
  const isBusy = status === "submitted" || status === "streaming"
  const lastSent = messages.findLast(({ role }) => role === "user")

  useEffect(() => void storage.put("/chat", Response.json({ id, messages })), [id, status])

  // When the staff answer a request, or it expires, the turn goes on without this page. Reconnect to show that.
  const polled = usePolled<{ approvals: Array<{ id: string }> }>(`/agent/approvals?session=${id}`)
  const waiting = polled?.approvals.length ?? 0
  useEffect(() => {
    if (isBusy || polled === undefined) return
    const open = polled.approvals.map((each) => each.id)
    if (asked.current.some((each) => !open.includes(each))) void resumeStream()
    asked.current = open
  }, [polled])

  const send = (event: SubmitEvent<HTMLFormElement>) => {
    event.preventDefault()
    const { files } = event.currentTarget.elements.namedItem("files") as HTMLInputElement
    const kept = editing?.parts.filter(isFileUIPart) ?? []
    void sendMessage({ text, files: files?.length ? files : kept, ...(editing && { messageId: editing.id }) })
    event.currentTarget.reset()
    setText("")
    setEditing(undefined)
    setNotice(undefined)
  }

  const edit = (message: UIMessage) => {
    setEditing(message)
    setText(message.parts.map((part) => (part.type === "text" ? part.text : "")).join(""))
  }

  return (
    <main aria-busy={isBusy}>
      <h2>How can we help?</h2>
      {messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, index) => (
            <Part key={index} part={part} />
          ))}
          {message.role === "user" && <button onClick={() => edit(message)}>Edit</button>}
        </article>
      ))}
      {waiting > 0 && <p className="note">Requests with our staff: {waiting}</p>}
      {(error ?? notice) && <p role="alert">{error?.message ?? notice}</p>}
      <form onSubmit={send}>
        <input
          name="text"
          aria-label="Message"
          placeholder="Show my orders"
          required
          value={text}
          onChange={({ target }) => setText(target.value)}
        />
        <input name="files" aria-label="Attachments" type="file" accept="image/*,application/pdf" multiple />
        <button disabled={isBusy}>{editing ? "Save" : "Send"}</button>
        <button
          type="button"
          disabled={isBusy || !lastSent}
          onClick={() => void regenerate({ messageId: lastSent!.id })}
        >
          Regenerate
        </button>
        <button type="button" onClick={() => void forgetMe().catch(({ message }) => setNotice(message))}>
          Forget me
        </button>
      </form>
    </main>
  )
}
