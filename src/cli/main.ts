/** The `capstan` command, as modules. */
import { teardown } from "./outcome.ts"
import { program } from "./program.ts"
import { runProcess } from "./runProcess.ts"

runProcess(program(process.argv.slice(2)), teardown)
