/** Everything that waits, in all sessions. */
import type { WaitingItem } from "../../channel/index.ts"
import { exactText } from "../../cli/render/text.ts"
import { get } from "../data/api.ts"
import { moment } from "../data/figures.ts"
import { linkTo } from "../data/route.ts"
import { useLoad } from "../data/useLoad.ts"
import { Page } from "../parts/Page.tsx"
import { Badge } from "../parts/Text.tsx"

const isForPerson = ({ kind }: WaitingItem) => kind === "approval" || kind === "question"

const TIMES: Record<WaitingItem["kind"], string> = {
  approval: "expires",
  question: "expires",
  event: "gives up",
  time: "wakes",
  child: "ends",
  message: "is sent",
  schedule: "is next sent",
  retry: "is tried again"
}

const Item = ({ item }: { item: WaitingItem }) => {
  const { description, id, kind, session, until } = item
  const namesCall = isForPerson(item) || kind === "time" || kind === "event"
  return (
    <li>
      <a href={linkTo({ session, call: namesCall ? id : undefined })}>
        <Badge tone={isForPerson(item) ? "waiting" : kind === "retry" ? "failed" : undefined}>{kind}</Badge>
        <span>
          <b>{session}</b>
          {exactText(description)}
        </span>
        <span class="figure">{until !== undefined && `${TIMES[kind]} ${moment(until)}`}</span>
      </a>
    </li>
  )
}

const Group = ({ items, title }: { title: string; items: ReadonlyArray<WaitingItem> }) =>
  items.length === 0 ? null : (
    <section>
      <header>
        <h2>
          {title} <small>{items.length}</small>
        </h2>
      </header>
      <ul class="waits">
        {items.map((item) => (
          <Item item={item} />
        ))}
      </ul>
    </section>
  )

export const Waiting = () => {
  const { failure, value } = useLoad((signal) => get("waiting", {}, signal), [], { every: 2000 })
  const all = value?.waiting ?? []
  return (
    <Page title="Waiting" about="In all sessions, with what goes on soonest first" failure={failure}>
      <Group title="For a person" items={all.filter(isForPerson)} />
      <Group title="For a time, an event or a child" items={all.filter((item) => !isForPerson(item))} />
      {value && all.length === 0 && <p class="empty">Nothing is waiting.</p>}
    </Page>
  )
}
