/** The line under the prompt. */
import { noUsage } from "../../../core/Usage.ts"
import { oneLine } from "../../render/text.ts"
import type { Gauges } from "../gauges.ts"
import { fit, type Lines, type Look, paint, widest } from "./look.ts"
import { spending } from "./parts.ts"

/** The context is summarised at four fifths, so the figure stands out from a little before. */
const NEARLY_FULL = 0.7

/** The least of the model's name that is worth showing. */
const SHORTEST_NAME = 10

const joined = (parts: Lines) => parts.join(" · ")

/** As room runs out, the tokens go, then the session, then the model. The gauges stay, on more lines if they must. */
export const footer = (look: Look, [model = "", ...session]: Lines, gauges: Gauges | undefined): Lines => {
  const { context, cost, usage = noUsage, background = [] } = gauges ?? {}
  const fullness = context === undefined ? [] : [`${Math.ceil(100 * context)}% context`]
  const kept = [...fullness, ...spending(noUsage, cost), ...background.map(oneLine)]
  const fits = (parts: Lines) => widest([joined(parts)]) <= look.width
  const room = look.width - widest([joined(["", ...kept])])
  const [name, ...rest] = [model, ...session].map(oneLine) as [string, ...Array<string>]
  const parts = [
    [name, ...rest, ...kept, ...spending(usage, undefined)],
    [name, ...rest, ...kept],
    [name, ...kept]
  ].find(fits) ?? [...(room < SHORTEST_NAME ? [] : [fit({ ...look, width: room }, name)]), ...kept]

  const rows: Array<Array<string>> = []
  for (const part of parts) {
    const last = rows.at(-1)
    if (last && fits([...last, part])) last.push(part)
    else rows.push([fit(look, part)])
  }
  const painted = (part: string) =>
    paint(look, part, part === fullness[0] && context! >= NEARLY_FULL ? "yellow" : "dim")
  return rows.map((row) => row.map(painted).join(paint(look, " · ", "dim")))
}
