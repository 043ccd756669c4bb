/** The report of all that is public. Run by itself, it writes that of the checkout's build. */
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { commands } from "./commands.ts"
import { declarations } from "./declarations.ts"
import { routes } from "./routes.ts"

const checkout = join(import.meta.dirname, "../..")

export const REPORT_FILE = join(checkout, "docs/api.txt")

const PREFACE = `The public API of Capstan. \`npm run api\` writes this file, and the tests compare it with the packed package.
Exports and members that are tagged @internal, and members whose names start with "~", are outside the promise, and left out.
The routes are those of the HTTP channel. The inspector is at /, and a gateway adds /metrics.
`

/** Its type spells out every route, in thousands of lines. */
const API_TYPE = /^const Api_base: [^]*?(?=^class Api )/m

/** Takes the declarations of a build. The commands and routes are read from the checkout's source. */
export const report = (declared: ReturnType<typeof declarations>) => {
  const sections = [...declared, ["Commands", commands()], ["HTTP routes", routes()]]
  return [PREFACE, ...sections.map(([heading, text]) => `# ${heading}\n\n${text}\n`)]
    .join("\n")
    .replace(API_TYPE, "// An HttpApi of the routes at the end of this file\n")
}

if (process.argv[1] === import.meta.filename) writeFileSync(REPORT_FILE, report(declarations(checkout)))
