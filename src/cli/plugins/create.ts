/** What `capstan plugins new` does. */
import * as Effect from "effect/Effect"
import { mkdirSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { describe, hasCode, InvalidInput } from "../../core/Errors.ts"
import { checkManifest } from "../../plugin/load/checkManifest.ts"
import { print } from "../terminal.ts"
import { builtins } from "./load.ts"
import { template } from "./template.ts"

/** Fit for a folder, a package, and the start of a tool's name. */
const NAME = /^[a-z][a-z0-9-]{0,49}$/

const refuse = (name: string, problem: string) =>
  new InvalidInput({ message: `Cannot make the plugin "${name}": ${problem}` })

export const createPlugin = Effect.fnUntraced(function* (name: string) {
  if (!NAME.test(name))
    return yield* refuse(name, "a name is up to 50 small letters, digits and hyphens, and begins with a letter.")
  if (builtins.some((builtin) => builtin.name === name)) return yield* refuse(name, "a built-in plugin has that name.")
  const folder = resolve(name)
  yield* Effect.try({
    try: () => {
      mkdirSync(folder)
      for (const [file, text] of Object.entries(template(name))) writeFileSync(join(folder, file), text, { flag: "wx" })
    },
    catch: (cause) =>
      refuse(name, hasCode(cause, "EEXIST") ? `${folder} exists, and is left as it is.` : describe(cause))
  })
  yield* checkManifest(folder, { write: true })
  yield* print(
    `Made ./${name}. Test it, and try it:\n  (cd ${name} && npm install && npm test)\n  capstan run --plugin ./${name} "Count the words of this sentence."\n`
  )
})
