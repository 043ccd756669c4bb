/** What a session is doing, which its tape alone does not say. */
import { createContext } from "preact"
import { useContext } from "preact/hooks"
import type { Queue } from "../../builtin/http/Api.ts"
import { get } from "./api.ts"
import { useLoad } from "./useLoad.ts"

/** It is asked for whenever the tape grows, and every second, since a process can die without a word. */
export const useQueue = (session: string, length: number) => {
  const load = async (signal: AbortSignal) => ({ length, queue: await get("queue", { session }, signal) })
  const { value, ...rest } = useLoad(load, [length], { every: 1000 })
  // A turn whose tape has grown since the answer was given has been taken up again.
  const isOutdated = value?.queue.status === "unfinished" && value.length !== length
  return { ...rest, value: isOutdated ? undefined : value?.queue }
}

export const SessionStatus = createContext<Queue["status"] | undefined>(undefined)

/** Gives a function that corrects a status read from the tape, where whatever has not ended seems to be going on. */
export const useTrueStatus = () => {
  const isUnfinished = useContext(SessionStatus) === "unfinished"
  return (status: string) => (isUnfinished && (status === "running" || status === "pending") ? "unfinished" : status)
}
