/** The mean CPU time of some work, in milliseconds: user and system, on every thread, so collection counts. */
export const meanCpuMillis = async (times: number, work: () => Promise<unknown>) => {
  const before = process.cpuUsage()
  for (let done = 0; done < times; done++) await work()
  const { system, user } = process.cpuUsage(before)
  return (user + system) / 1000 / times
}
