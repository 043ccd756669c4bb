import { useEffect, useState } from "preact/hooks"
import { type Failure, failureOf } from "./api.ts"

export const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms))

interface Pace {
  /** How long the inputs must stay as they are. */
  readonly after?: number
  /** How often to load again, while the page can be seen. */
  readonly every?: number
}

/** Loads whenever the inputs change, or `reload` is called. The last value stands until there is another. */
export const useLoad = <A>(
  load: (signal: AbortSignal) => Promise<A>,
  inputs: ReadonlyArray<unknown>,
  { after = 0, every }: Pace = {}
) => {
  const [state, setState] = useState<{ readonly value?: A; readonly failure?: Failure }>({})
  const [round, setRound] = useState({})
  useEffect(() => {
    const stop = new AbortController()
    const { signal } = stop
    const once = () =>
      load(signal).then(
        (value) => signal.aborted || setState({ value }),
        (error: unknown) => signal.aborted || setState((last) => ({ ...last, failure: failureOf(error) }))
      )
    const keepLoading = async () => {
      await pause(after).then(once)
      if (every === undefined) return
      for (await pause(every); !signal.aborted; await pause(every)) if (!document.hidden) await once()
    }
    void keepLoading()
    return () => stop.abort()
  }, [...inputs, round])
  return { ...state, reload: () => setRound({}) }
}
