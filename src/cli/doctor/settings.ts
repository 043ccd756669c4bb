/** The config files, and each setting with where it came from. */
import * as Predicate from "effect/Predicate"
import { statSync } from "node:fs"
import { quoted } from "../commandLine.ts"
import { shownUrl } from "../model/key.ts"
import type { Settings } from "../config/settings.ts"
import { placeOf } from "../config/store.ts"
import type { Report } from "./Report.ts"

const SECRET = /(token|secret|password|key|^headers|^env)$/i

/** A variable's name, as in `${TOKEN}`, is no secret. */
const holdsSecret = (value: unknown, isSecret = false): boolean =>
  Predicate.isString(value)
    ? (isSecret || /:\/\/[^/]*@|:\/\/.*\?./.test(value)) && !value.includes("${")
    : Predicate.isObjectKeyword(value) &&
      Object.entries(value).some(([key, each]) => holdsSecret(each, isSecret || SECRET.test(key)))

const modeOf = (path: string) => {
  try {
    return statSync(path).mode & 0o777
  } catch {
    return undefined
  }
}

export const checkFiles = (report: Report, { files, home }: Settings) => {
  const hasModes = process.platform !== "win32"
  for (const { base, keys, path } of files) {
    const mode = modeOf(path)
    if (mode === undefined) {
      report.add("ok", `There is no ${path}. "capstan onboard" writes it.`)
      continue
    }
    const said = `${path} has mode ${mode.toString(8)}`
    const remedy = `Run: chmod 600 ${quoted(path)}`
    const isOpen = hasModes && (mode & 0o077) !== 0
    if (isOpen && mode & 0o002) report.add("problem", `${said}, so anyone can change it. ${remedy}`)
    else if (isOpen && holdsSecret(keys)) report.add("problem", `${said}, and seems to hold a secret. ${remedy}`)
    else if (isOpen && base === home) report.add("warning", `${said}, so others can read it. ${remedy}`)
    else report.add("ok", `${said}.`)
  }
  if (hasModes && (modeOf(home) ?? 0) & 0o002)
    report.add("problem", `Anyone can put plugins in ${home}. Run: chmod 700 ${quoted(home)}`)
}

const DEFAULTS = new Map([
  ["model", "that of the first provider whose key is set"],
  ["base-url", "the provider's own"],
  ["session", "a fresh one"],
  ["store", "in the home"],
  ["permission", "ask"],
  ["sandbox", "none"],
  ["context-tokens", "the model's own"],
  ["effort", "the model's own"],
  ["max-tokens", "the model's own"],
  ["plugin", "none"],
  ["json", "false"]
])

/** A table is shown by its keys alone: a plugin's may hold anything. */
const shownKey = (value: unknown) =>
  Predicate.isObject(value)
    ? Object.keys(value).join(", ")
    : [value]
        .flat()
        .map((each) =>
          String(Predicate.isObject(each) ? each.model : each)
            .trim()
            .replace(/\n.*/s, " …")
        )
        .join(", ")

export const checkSettings = (report: Report, { files, home, plugins, sources, store, workspace }: Settings) => {
  const add = (name: string, value: string, from = "default") =>
    report.add("ok", `${name} = ${value} (${from})`, { name, value, from })
  const shown = (name: string, value: string) => {
    if (name === "base-url") return shownUrl(value)
    // One that is not understood may be a URL with a password.
    return name === "store" && placeOf(store).length === 0 ? value.replace(/:.*/s, ":***") : value
  }
  const places = new Map(Object.entries({ home, workspace }))
  const { mode } = plugins.config["permissions"] ?? {}
  for (const [name, given] of Object.entries(sources)) {
    if (name === "permission" && given === undefined && Predicate.isString(mode))
      add(name, mode, files.find(({ keys }) => keys.plugins?.["permissions"]?.["mode"])?.path)
    else add(name, places.get(name) ?? (given ? shown(name, given.value) : (DEFAULTS.get(name) ?? "none")), given?.from)
  }
  for (const { keys, path } of files) {
    for (const [name, value] of Object.entries(keys)) if (!(name in sources)) add(name, shownKey(value), path)
  }
}
