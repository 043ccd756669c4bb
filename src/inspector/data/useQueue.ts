/** What a session is doing, which its tape alone does not say. */
import { createContext } from "preact"
import { get } from "./api.ts"
import { useLoad } from "./useLoad.ts"

/** It is asked for whenever the tape grows, and every second, since a process can die without a word. */
export const useQueue = (session: string, length: number) =>
  useLoad((signal) => get("queue", { session }, signal), [length], { every: 1000 })

/** Whether nothing is running the session's open turn. */
export const IsUnfinished = createContext(false)
