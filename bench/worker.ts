/** Measures one subject of one benchmark, and sends the figures to its parent. */
import "./fence.ts"
import { benchmarks } from "./benchmarks/index.ts"

const [name = "", subject = "", rig = ""] = process.argv.slice(2)

process.on("disconnect", () => process.exit(1))

process.send!([await benchmarks[name]!.measure(subject, JSON.parse(rig))].flat(), () => process.exit(0))
