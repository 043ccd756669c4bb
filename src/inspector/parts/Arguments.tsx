/** A call's arguments, and what the guards made of them. */
import * as Predicate from "effect/Predicate"
import { exactText } from "../../cli/render/text.ts"
import { frozen } from "../../core/data/frozen.ts"
import { Badge, Between, Code } from "./Text.tsx"

export const pretty = (value: unknown) => JSON.stringify(value, undefined, 2)

/** What a model wrote may not be JSON, or be nested too deep to lay out. */
export const parsed = (written = ""): unknown => {
  try {
    return frozen(JSON.parse(written.trim() || "{}"))
  } catch {
    return written
  }
}

const shown = (value: unknown) => (Predicate.isString(value) ? value : pretty(value))

/** An edit is shown as its diff. */
export const Arguments = ({ value }: { value: unknown }) => {
  if (!Predicate.isObject(value)) return <Code text={shown(value)} />
  const { oldText, newText, ...rest } = value
  const isEdit = Predicate.isString(oldText) && Predicate.isString(newText) && oldText.trim() !== newText.trim()
  return (
    <>
      <dl class="arguments">
        {Object.entries(isEdit ? rest : value).map(([name, each]) => (
          <div>
            <dt>{exactText(name)}</dt>
            <dd>
              {name === "edits" && Array.isArray(each) && each.length > 0 ? (
                each.map((edit) => <Arguments value={edit} />)
              ) : (
                <Code text={shown(each)} />
              )}
            </dd>
          </div>
        ))}
      </dl>
      {isEdit && <Between before={oldText} after={newText} />}
    </>
  )
}

const BRIEF = 160

const inWords = (value: unknown) =>
  Predicate.isString(value)
    ? value
    : Array.isArray(value) && value.every(Predicate.isString)
      ? value.join(", ")
      : JSON.stringify(value)

export const briefly = (value: unknown) => {
  const values = Predicate.isObject(value) ? Object.values(value) : [value]
  const words = values.map((each) => inWords(each).slice(0, BRIEF))
  return exactText(words.join("  ").slice(0, BRIEF).replace(/\s/g, " "))
}

interface Path {
  readonly rewrittenBy: ReadonlyArray<string>
  readonly answeredBy?: string | undefined
  readonly verdicts: ReadonlyArray<{ readonly guard: string; readonly verdict: string }>
}

/** Who had a say in a call, in order. */
export const Verdicts = ({ answeredBy, rewrittenBy, verdicts }: Path) => (
  <div class="verdicts">
    {rewrittenBy.map((name) => (
      <Badge tone="rewritten">{name}: rewrote</Badge>
    ))}
    {answeredBy && <Badge tone="rewritten">{answeredBy}: answered</Badge>}
    {verdicts.map(({ guard, verdict }) => (
      <Badge tone={verdict}>{`${guard}: ${verdict}`}</Badge>
    ))}
  </div>
)
