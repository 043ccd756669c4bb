/** An eval's variants side by side: their scores and totals, and then each case with a link to each of its runs. */
import { useMemo, useState } from "preact/hooks"
import { counted } from "../../builtin/wording.ts"
import { differenceText, scoreText } from "../../cli/render/text.ts"
import type { EvalResult, Graded } from "../../tape/evalResults.ts"
import { type Comparison, type Report, reportOf } from "../../testing/eval/report.ts"
import type { Estimate } from "../../testing/eval/statistics.ts"
import { get } from "../data/api.ts"
import { costs, count, dotted, moment } from "../data/figures.ts"
import { go, linkTo } from "../data/route.ts"
import { useLoad } from "../data/useLoad.ts"
import { Page } from "../parts/Page.tsx"
import { Badge } from "../parts/Text.tsx"

type Found = Omit<Report, "reused">

const interval = ({ high, low }: Estimate, show: typeof scoreText) => `${show(low)} to ${show(high)}`

const TONES = { better: "ok", worse: "failed", "within noise": undefined, unknown: undefined }

interface ScoreProps {
  readonly summary: Report["variants"][number]["scores"][number]
  readonly against: Comparison | undefined
}

const Score = ({ against, summary: { cases, errors, estimate, inapplicable, skipped } }: ScoreProps) => (
  <td>
    <p>
      <b>{estimate ? scoreText(estimate.mean) : "No score"}</b>{" "}
      <small>{estimate && dotted(interval(estimate, scoreText), counted(cases, "case"))}</small>
    </p>
    {against?.difference && (
      <p>
        <Badge tone={TONES[against.verdict]}>{`${differenceText(against.difference.mean)} ${against.verdict}`}</Badge>{" "}
        <small>{interval(against.difference, differenceText)}</small>
      </p>
    )}
    <p class={errors > 0 ? "failure" : "faint"}>
      {dotted(
        errors > 0 && counted(errors, "error"),
        skipped > 0 && `${skipped} skipped`,
        inapplicable > 0 && `${inapplicable} inapplicable`
      )}
    </p>
  </td>
)

const Heads = ({ first, report }: { first: string; report: Found }) => (
  <thead>
    <tr>
      {[first, ...report.variants.map(({ name }) => name)].map((name) => (
        <th scope="col">{name}</th>
      ))}
    </tr>
  </thead>
)

const Scores = ({ report }: { report: Found }) => {
  const { comparisons, variants } = report
  return (
    <section>
      <header>
        <h2>Scores</h2>
        <span class="brief">
          With 95% intervals{variants.length > 1 && `, and each difference from ${variants[0]!.name}`}
        </span>
      </header>
      <table class="variants" aria-label="Scores">
        <Heads first="Scorer" report={report} />
        <tbody>
          {variants[0]!.scores.map(({ scorer }, nth) => (
            <tr>
              <th scope="row">{scorer}</th>
              {variants.map(({ name, scores }) => (
                <Score
                  summary={scores[nth]!}
                  against={comparisons.find((each) => each.variant === name && each.scorer === scorer)}
                />
              ))}
            </tr>
          ))}
          <tr>
            <th scope="row">Spent</th>
            {variants.map(({ judging, spent }) => (
              <td class="faint">
                {dotted(
                  counted(spent.steps, "step"),
                  `${count(spent.tokens)} tokens`,
                  costs([spent.cost]),
                  judging.steps > 0 && `judges: ${costs([judging.cost])}`
                )}
              </td>
            ))}
          </tr>
        </tbody>
      </table>
    </section>
  )
}

const toneOf = ({ score, status }: Graded) =>
  status === "error" || score === 0 ? "failed" : score === 1 ? "ok" : score === undefined ? undefined : "waiting"

const Run = ({ run: { denied, scores, session, unrecorded } }: { run: EvalResult }) => {
  const errors = Object.values(scores).flatMap(({ reason, status }) => (status === "error" && reason) || [])
  return (
    <a class="run" href={linkTo({ session })} title={`Open ${session}`}>
      {Object.entries(scores).map(([scorer, graded]) => (
        <span title={graded.reason}>
          <Badge tone={toneOf(graded)}>
            {scorer} {graded.score === undefined ? graded.status : Number(scoreText(graded.score))}
          </Badge>
        </span>
      ))}
      <small>{dotted(unrecorded > 0 && `${unrecorded} unrecorded`, denied > 0 && `${denied} denied`)}</small>
      <i aria-hidden="true">→</i>
      {[...new Set(errors)].map((reason) => (
        <p class="failure">{reason}</p>
      ))}
    </a>
  )
}

const PAGE = 100

/** The cases in which a variant did worse than the first come first. */
const Cases = ({ report }: { report: Found }) => {
  const [most, setMost] = useState(PAGE)
  const worse = new Set(report.comparisons.flatMap((each) => each.worse.map((one) => one.case)))
  const cases = [...Map.groupBy(report.runs, (run) => run.case)].sort(([a], [b]) => +worse.has(b) - +worse.has(a))
  return (
    <section>
      <header>
        <h2>Cases</h2>
        <span class="brief">Each run opens its session</span>
      </header>
      <table class="variants" aria-label="Cases">
        <Heads first="Case" report={report} />
        <tbody>
          {cases.slice(0, most).map(([id, runs]) => (
            <tr>
              <th scope="row">
                {id} {worse.has(id) && <Badge tone="failed">got worse</Badge>}
              </th>
              {report.variants.map(({ name }) => (
                <td>{runs.map((run) => run.variant === name && <Run run={run} />)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {cases.length > most && (
        <button type="button" class="more" onClick={() => setMost(most + PAGE)}>
          Show more of {cases.length}
        </button>
      )}
    </section>
  )
}

interface Props {
  readonly namespace: string
  readonly names: ReadonlyArray<string> | undefined
  /** The default is the first. */
  readonly chosen: string | undefined
}

/** Loading reads every run's tape, so it is done again only when a person asks. */
export const Evals = ({ chosen, names, namespace }: Props) => {
  const [loads, setLoads] = useState(0)
  const name = chosen ?? names?.[0]
  const { failure, value } = useLoad(
    async (signal) =>
      name === undefined ? undefined : { name, at: Date.now(), ...(await get("evals/runs", { name }, signal)) },
    [name, loads]
  )
  const report = useMemo(() => value && reportOf(value.name, namespace, value.runs), [value])
  const shown = report?.name === name ? report : undefined
  const controls = names?.length ? (
    <>
      <span class="tabs" role="group" aria-label="Eval">
        {names.map((each) => (
          <button type="button" aria-pressed={each === name} onClick={() => go({ view: "evals", eval: each })}>
            {each}
          </button>
        ))}
      </span>
      <button type="button" onClick={() => setLoads(loads + 1)}>
        Refresh
      </button>
    </>
  ) : null
  return (
    <Page
      title="Evals"
      about={value && shown ? `${counted(shown.runs.length, "run")}, as of ${moment(value.at)}` : ""}
      failure={failure}
      controls={controls}
    >
      {names && name === undefined && (
        <p class="empty">
          No eval has run in {namespace}. <code>capstan eval</code> prints the command that opens its runs.
        </p>
      )}
      {shown?.runs.length === 0 && <p class="empty">This eval has no run that you may read.</p>}
      {shown?.runs[0] && [<Scores report={shown} />, <Cases key={name} report={shown} />]}
    </Page>
  )
}
