/** Text from a model, a tool or a user. It is only ever a text node. */
import * as TextDiff from "effect/TextDiff"
import type { ComponentChildren } from "preact"
import { useMemo, useState } from "preact/hooks"
import { exactText } from "../../cli/render/text.ts"
import type { Content, FilePart, ImagePart } from "../../core/Message.ts"
import { count } from "../data/figures.ts"
import { DiffLines } from "../details/DiffLines.tsx"

const LONGEST = 20_000

/** Shows the start of a long text, and the rest when it is asked for. */
export const Clipped = ({ children, text }: { text: string; children: (text: string) => ComponentChildren }) => {
  const [isWhole, setIsWhole] = useState(false)
  if (isWhole || text.length <= LONGEST) return <>{children(text)}</>
  return (
    <>
      {children(text.slice(0, LONGEST))}
      <button type="button" class="more" onClick={() => setIsWhole(true)}>
        Show the other {count(text.length - LONGEST)} characters
      </button>
    </>
  )
}

const exact = (text: string) => exactText(text.replaceAll("\r\n", "\n"))

/** Exactly these characters: one that takes no room, or reorders a line, is written out. */
export const Code = ({ text }: { text: string }) => (
  <Clipped text={text}>{(shown) => <pre class="code">{exact(shown)}</pre>}</Clipped>
)

/** What a person wrote. It is not Markdown, and keeps its spaces and line ends. */
export const Typed = ({ text }: { text: string }) => (
  <Clipped text={text}>{(shown) => <p class="typed">{shown}</p>}</Clipped>
)

/** A unified diff. */
export const Diff = ({ text }: { text: string }) => (
  <Clipped text={text.replace(/^--- .*\n\+\+\+ .*\n/, "").replace(/\n$/, "")}>
    {(shown) => (
      <pre class="code diff">
        <DiffLines text={exact(shown)} />
      </pre>
    )}
  </Clipped>
)

export const isDiff = (text: string) => /^--- .*\n\+\+\+ .*\n@@ /.test(text)

const ended = (text: string) => (text === "" || text.endsWith("\n") ? text : `${text}\n`)

export const Between = ({ after, before }: { before: string; after: string }) => {
  const text = useMemo(() => {
    const edits = TextDiff.lines(ended(before), ended(after), { maxEdits: 200 })
    return TextDiff.unified(edits, { context: before.length + 1 }).replace(/^@@ .*\n/m, "")
  }, [before, after])
  return <Diff text={text} />
}

/** An image is shown only if the tape holds it. One that is a URL is named, and never fetched. */
const Medium = ({ part: { data, mediaType, type } }: { part: ImagePart | FilePart }) => {
  const isLink = /^https?:/i.test(data)
  if (!isLink && /^image\/(png|jpeg|gif|webp)$/.test(mediaType))
    return <img class="medium" alt="An image in the message" src={`data:${mediaType};base64,${data}`} />
  return <p class="faint">{`[${type}: ${mediaType}${isLink ? `, ${data}` : ""}]`}</p>
}

export const Said = ({ children, content }: { content: Content; children: (text: string) => ComponentChildren }) => (
  <>
    {typeof content === "string"
      ? children(content)
      : content.map((part) => (part.type === "text" ? children(part.text) : <Medium part={part} />))}
  </>
)

export const Badge = ({ children, tone }: { tone?: string | undefined; children: ComponentChildren }) => (
  <span class="badge" data-tone={tone}>
    {children}
  </span>
)
