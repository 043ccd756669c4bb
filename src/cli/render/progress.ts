const STEPS = 4

/** How far a transfer is: with `isLive`, one line that is written over, and else a line for each quarter. */
export const makeProgress = (verb: string, isLive: boolean) => {
  let [step, isMidLine] = [0, false]
  return {
    take: ({ done, total }: { readonly done: number; readonly total: number }) => {
      const line = `${verb} ${done} of ${total} records`
      if (isLive) {
        isMidLine = true
        return `\r${line}\x1b[K`
      }
      const before = step
      step = Math.floor((STEPS * done) / total)
      return step > before ? `${line}\n` : ""
    },
    /** What to write when the transfer is over, however it ended. */
    close: () => (isMidLine ? "\n" : "")
  }
}
