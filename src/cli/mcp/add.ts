/** What `capstan mcp add` does. */
import * as Effect from "effect/Effect"
import { isDeepStrictEqual } from "node:util"
import { locked } from "../../builtin/mcp/oauth/logins.ts"
import { InvalidInput } from "../../core/Errors.ts"
import { overlayConfigs } from "../../plugin/config.ts"
import { readText } from "../../plugin/load/disk.ts"
import { readConfigFile } from "../config/configFile.ts"
import { save } from "../onboard/save.ts"
import { oneLine } from "../render/text.ts"
import { pathOf, resolvePlaces } from "../config/settings.ts"
import { print } from "../terminal.ts"
import { standardInput } from "../turn/readMessage.ts"
import { serversIn } from "./serversJson.ts"

interface Input {
  readonly words: ReadonlyArray<string>
  readonly force: boolean | undefined
  readonly workspace: string | undefined
}

const refuse = (why: string) => new InvalidInput({ message: `Nothing was added. ${why}` })

const USAGE = 'Give JSON, a file of it, NAME URL, or NAME -- COMMAND. See "capstan mcp add --help".'

const isJson = (word: string) => /^\s*([{["]|```|\/[/*])/.test(word)

/** Every form of the command line, as JSON and perhaps a name for its server. */
const gather = Effect.fnUntraced(function* (words: ReadonlyArray<string>) {
  const [name, [source = "-", ...args]] = words.length > 1 ? [words[0], words.slice(1)] : [undefined, words]
  if (name !== undefined && isJson(name)) return yield* refuse("Put single quotes around the JSON.")
  if (/^https?:\/\//i.test(source)) {
    if (name === undefined || args.length > 0) return yield* refuse(USAGE)
    return { name, text: JSON.stringify({ url: source }) }
  }
  if (args.length === 0 && source === "-") return { name, text: yield* standardInput }
  if (args.length === 0 && isJson(source)) return { name, text: source }
  if (name !== undefined && (args.length > 0 || !/\.jsonc?$/i.test(source)))
    return { name, text: JSON.stringify({ command: source, args }) }
  const text = yield* Effect.mapError(readText(pathOf({ value: source, base: "." })), refuse)
  return { name, text: text ?? (yield* refuse(`There is no such file. ${USAGE}`)) }
})

export const add = Effect.fnUntraced(function* ({ force = false, words, ...flags }: Input) {
  const { file, home, workspace } = yield* resolvePlaces(flags)
  const { name, text } = yield* gather(words)
  const { faults, notes, servers } = yield* Effect.mapError(serversIn(text, workspace, name), (why) =>
    refuse(`The input cannot be used: ${why}`)
  )
  const aliases = Object.keys(servers)
  if (faults.length > 0) return yield* refuse(faults.join(" "))
  if (aliases.length === 0) return yield* refuse(`There is no server in the input. ${USAGE}`)

  const write = Effect.gen(function* () {
    const old = (yield* readConfigFile(file.path)).plugins?.["mcp"] ?? {}
    const isTaken = (alias: string) =>
      Object.hasOwn(old, alias) && !isDeepStrictEqual(structuredClone(old[alias]), servers[alias])
    const taken = aliases.find(isTaken)
    if (taken !== undefined && !force)
      return yield* refuse(`${file.path} has another server named "${taken}". To replace it, add --force.`)
    return yield* save(home, ({ plugins }) => ({ plugins: overlayConfigs(plugins, { mcp: servers }) }))
  })
  const { backup, isChanged, path } = yield* locked(file.path, write)

  for (const note of notes) yield* Effect.logWarning(note)
  const listed = aliases.map((alias) => `"${alias}"`).join(", ")
  const lines = [
    isChanged ? `Added ${listed} to ${path}.` : `${path} already has ${listed}.`,
    backup && `The file as it was is ${backup}.`,
    'To try the servers, run "capstan doctor --connect".'
  ]
  yield* print(lines.flatMap((line) => (line ? [`${oneLine(line)}\n`] : [])).join(""))
})
