/** Looks for each command, flag and route of the release's API report in today's source. */
import assert from "node:assert/strict"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { commands } from "../api/commands.ts"
import { routes } from "../api/routes.ts"
import type { Site } from "./site.ts"

/** A fact is one thing that a user may rely on, so a narrowed interface lacks one. */
const factsOfCommands = (text: string) =>
  text
    .trim()
    .split(/\n(?=capstan)/)
    .flatMap((block) => {
      const [usage = "", ...flags] = block.split("\n")
      const [command = "", ...args] = usage.split(/ (?=[A-Z[])/)
      return [
        ...args.map((arg, index) => `${command} takes ${arg.endsWith("...") ? "many of " : ""}argument ${index + 1}`),
        ...args.flatMap((arg, index) => (arg.endsWith("...") ? [`${command} takes argument ${index + 1}`] : [])),
        ...[0, 1, 2, 3]
          .filter((count) => count >= args.filter((arg) => !arg.startsWith("[")).length)
          .map((count) => `${command} needs at most ${count} arguments`),
        ...flags.flatMap((flag) =>
          flag.match(/(?<= )-[\w-]+/g)!.map((name) => `${command} ${name}${/ [A-Z]/.test(flag) ? " VALUE" : ""}`)
        )
      ]
    })

/** Each field and each alternative, with the fields that lead to it. A required field has a second fact, ending in `!`. */
const pathsIn = (text: string) => {
  const [paths, above] = [new Array<string>(), new Array<string>()]
  let field = ""
  for (const [token, name, optional] of text.matchAll(/(\w+)(\??):|[{}]|"[^"]*"|\w+/g)) {
    if (token === "{") above.push(field)
    else if (token === "}") field = above.pop()!
    else if (name === undefined) paths.push(`${[...above, field].join(".")} ${token}`)
    else {
      field = name
      if (!optional) paths.push(`${[...above, field].join(".")}!`)
    }
  }
  return paths
}

/** Today must have all that the release `offers`, and may have only what it `demands`. */
const factsOfRoutes = (text: string) => {
  const [offers, demands] = [new Array<string>(), new Array<string>()]
  for (const block of text.trim().split("\n\n")) {
    const [, route, statuses] = /^(.*) -> (.*)/.exec(block) ?? []
    if (route === undefined) {
      offers.push(...pathsIn(block).map((path) => `${block.split(" ")[0]} ${path}`))
      continue
    }
    offers.push(...statuses!.split(" ").map((status) => `${route}: ${status}`))
    for (const part of block.split(/\n {2}(?=\w)/).slice(1)) {
      const [, label, rest] = /^(\S+ [^\s?]+)([^]*)/.exec(part)!
      const paths = pathsIn(rest!).map((path) => `${route}: ${label} ${path}`)
      const isRequest = !/^\d/.test(label!)
      offers.push(`${route}: ${label}`, ...paths.filter((path) => !isRequest || !path.endsWith("!")))
      // Deeper down, a required field may belong to a new alternative or a new optional field.
      if (isRequest)
        demands.push(...(rest === "" ? [`${route}: ${label}!`] : paths.filter((path) => / \.\w+!$/.test(path))))
    }
  }
  return { offers, demands }
}

export const checkInterfaces = async ({ release }: Site) => {
  const report = readFileSync(join(release, "docs/api.txt"), "utf8")
  const [, oldCommands = "", oldRoutes = ""] = report.split(/^# (?:Commands|HTTP routes)$/m)
  const [old, today] = [factsOfRoutes(oldRoutes), factsOfRoutes(routes())]
  const promised = new Set([...factsOfCommands(oldCommands), ...old.offers])
  const kept = new Set([...factsOfCommands(commands()), ...today.offers])
  const isOldRoute = (fact: string) => oldRoutes.includes(`\n${fact.split(":")[0]} ->`)
  const problems = [
    ...[...promised].filter((fact) => !kept.has(fact)).map((fact) => `Gone: ${fact}`),
    ...today.demands
      .filter((fact) => isOldRoute(fact) && !old.demands.includes(fact))
      .map((fact) => `Now required: ${fact}`)
  ]
  assert(problems.length === 0, problems.join("\n"))
  return `${promised.size} arguments, flags, statuses and fields`
}
