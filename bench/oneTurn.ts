/** The least program that takes one turn with a contender. It prints the answer, and waits for nothing else. */
import { contenders } from "./contenders/index.ts"

const [name = "", baseUrl = "", folder = "", prompt = ""] = process.argv.slice(2)

const open = await contenders[name]!()
const contender = await open({ baseUrl, folder }, ({ a, b }) => a + b)
const ask = await contender.session([])
let answer = ""
await ask(prompt, (delta) => (answer += delta))
await contender.close?.()
process.stdout.write(answer, () => process.exit(0))
