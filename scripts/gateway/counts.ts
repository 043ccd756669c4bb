import { parseArgs } from "node:util"

/** The command line's flags, each a whole number with a default. */
export const counts = <Name extends string>(defaults: Record<Name, number>): Record<Name, number> => {
  const names = Object.keys(defaults)
  try {
    const { values } = parseArgs({ options: Object.fromEntries(names.map((name) => [name, { type: "string" }])) })
    const given = Object.entries(values).map(([name, value]) => {
      if (/^[1-9]\d*$/.test(String(value))) return [name, Number(value)] as const
      throw new Error(`--${name} takes a whole number above zero, not "${String(value)}".`)
    })
    return { ...defaults, ...Object.fromEntries(given) }
  } catch (error) {
    console.error(`${(error as Error).message}\nFlags: ${names.map((name) => `--${name} NUMBER`).join(" ")}`)
    process.exit(2)
  }
}
