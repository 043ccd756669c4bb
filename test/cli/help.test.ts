import { execFileSync } from "node:child_process"
import { beforeAll, describe, expect, it } from "vitest"
import { capstan as root } from "../../src/cli/commands/capstan.ts"
import { sandbox } from "./warm.ts"

const walk = (command, above = []) => {
  const path = [...above, command.name]
  const children = command.subcommands.flatMap(({ commands }) => commands)
  return [{ path, children: children.map(({ name }) => name) }, ...children.flatMap((child) => walk(child, path))]
}

const commands = walk(root([]))
const { capstan } = sandbox()

const helpOf = async ([, ...words]) => {
  const { stdout, ...rest } = await capstan([...words, "--help"])
  expect(rest).toEqual({ status: 0, stderr: "" })
  const [usage, examples = ""] = stdout.split("\nEXAMPLES\n")
  return { flags: usage.match(/(?<=^ +)--[\w-]+/gm), examples: examples.match(/^ +[^\s#].*/gm) ?? [] }
}

it("the walk reaches a command under another", () => {
  expect(commands.map(({ path }) => path.join(" "))).toContain("capstan tape show")
})

it("no arguments, and -h, give the help", async () => {
  const help = await capstan(["--help"])
  expect([await capstan([]), await capstan(["-h"])]).toEqual([help, help])
})

it.for(commands.map(({ path }) => path.join(" ")))("%s has an example, with flags that exist", async (name) => {
  const { examples } = await helpOf(name.split(" "))
  expect(examples.filter((example) => example.includes(name))).not.toEqual([])
  for (const [use] of examples.join("\n").matchAll(/\bcapstan [^|)\n]*/g)) {
    const { path } = commands.findLast(({ path }) => `${use} `.startsWith(`${path.join(" ")} `))
    expect((await helpOf(path)).flags, use).toEqual(expect.arrayContaining(use.match(/(?<= )--[\w-]+/g) ?? []))
  }
})

describe("completions", () => {
  let script
  beforeAll(async () => void (script = (await capstan(["--completions", "bash"])).stdout))

  /** What bash offers at the end of the line. */
  const offered = (line) =>
    execFileSync("bash", ["--norc", "-s", "--", ...line.split(" ")], {
      encoding: "utf8",
      input: `${script}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*"
        $(complete -p capstan | sed 's/.*-F \\([^ ]*\\).*/\\1/') capstan "\${@: -1}"
        echo "\${COMPREPLY[@]}"`
    })
      .trim()
      .split(" ")

  it("offer every command in bash, and a command's own flags", () => {
    for (const { children, path } of commands.filter(({ children }) => children.length > 0))
      expect(offered(`${path.join(" ")} `)).toEqual(expect.arrayContaining(children))
    expect(offered("capstan onb")).toEqual(["onboard"])
    expect(offered("capstan tape export --out")).toEqual(["--output"])
  })

  it("come whole through a pipe that holds less than they are, and is read slowly", async () => {
    const through = (words) => ["sh", "-c", '"$@" | dd bs=1', "sh", ...words]
    const { stdout } = await sandbox().cold(["--completions", "bash"], { through })
    expect(stdout.length).toBe(script.length)
  })

  it.for(["zsh", "fish"])("for %s load no plugin, and need no config that works", async (shell) => {
    const broken = sandbox({ "home/config.toml": "=", "home/plugins/p.js": 'console.error("RAN")' })
    const result = await broken.capstan(["--completions", shell])
    expect(result).toEqual({ status: 0, stdout: expect.stringContaining("onboard"), stderr: "" })
  })
})
