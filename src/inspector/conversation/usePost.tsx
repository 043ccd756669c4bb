import { useState } from "preact/hooks"
import { failureOf } from "../data/api.ts"

/** Does one thing at a time, and keeps what went wrong. `onEnd` follows a failure too, since only the answer may be lost. */
export const usePost = (onEnd: () => void) => {
  const [isBusy, setIsBusy] = useState(false)
  const [problem, setProblem] = useState<string>()
  /** `work` may give a problem of its own. */
  const attempt = async (work: () => Promise<string | void>) => {
    if (isBusy) return
    setIsBusy(true)
    setProblem(undefined)
    setProblem((await work().catch((error: unknown) => failureOf(error).message)) ?? undefined)
    setIsBusy(false)
    onEnd()
  }
  const alert = problem && (
    <p class="failure" role="alert">
      {problem}
    </p>
  )
  return { isBusy, alert, attempt }
}
