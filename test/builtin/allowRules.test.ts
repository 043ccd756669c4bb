import { expect, it } from "@effect/vitest"
import { Effect, Random } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin, Verdict } from "effect-capstan"
import { permissions, shell } from "effect-capstan/builtin"
import { execFileSync } from "node:child_process"
import { readdirSync } from "node:fs"
import { grant } from "../../src/builtin/permissions/grants.ts"
import { commandsIn } from "../../src/builtin/shell/commands.ts"
import { gapIn } from "../../src/builtin/shell/patterns.ts"
import { call, restarts, results, world } from "../harness.ts"
import { temporaryFolder } from "../package/workspace.ts"

const RULES = ["git status", "git diff *", "ls:*", "npm run test:*", "cat docs/*.md", "echo *", "printf *", "[ *"]

it.each([
  "git status",
  "  git  'sta'\"tus\"  # a note; nope\n",
  "git diff",
  "git diff HEAD~1 -- *.ts ~/x",
  "ls && git status || echo no; ls -l | cat docs/a.md &\nls",
  "(ls; { git status; }) 2>&1 >/dev/null",
  "echo '$(nope); `nope`' \"a; \\$b\" \\; nope >&2",
  "npm run test",
  "npm run test:unit -- --watch",
  "printf '%s\\n' é",
  "[ -f a ] && ls"
])("the rules cover %j", (line) => expect(gapIn(RULES, line)).toBeUndefined())

it.each([
  ...["; ", " && ", " || ", " | ", " |& ", " & ", "\n", " # a\n"].map((joint) => [`ls${joint}nope a`, "nope a"]),
  ["ls; (ls; { nope; })", "nope"],
  ["time ! nope", "nope"],
  ...[
    "git status --short",
    "git",
    "git 'diff a'",
    "git -c a=b diff",
    "git statu?",
    "lsof",
    "./ls",
    "l* a",
    "npm run testing",
    "cat docs/a.md b",
    "cat docs/../a.md",
    "cat docs/?.md",
    "printf -v 'a[$(nope)]' b",
    "[ -v 'a[$(nope)]' ]",
    "printf *"
  ].map((line) => [line, line])
])("no rule covers %j", (line, gap) => expect(gapIn(RULES, line)).toBe(`No allow rule covers ${JSON.stringify(gap)}.`))

it.each([
  ...["$(nope)", '"$(nope)"', "`nope`", '"`nope`"', "<(nope)", "$A", "${A:-b}", "$((a))", "$[a]", "$'a'", '$"a"'],
  ...["{a,$(nope)}", "[$(nope)]", "@(a)", "> a", ">> a", "< a", ">& a", "&> a", "{a}>/dev/null", "<<< a", "<<A\nA"],
  ...["'open", "a )", "a &&", "a;;", "a\r", "a\\\nb", "中\\;", "a".repeat(10_000)],
  ...["; A=b ls", "; PATH=.", "; export PATH=.", "; $A", "; ls() { nope; }", "; (ls) > a", "; > a", "; ((a))"],
  ...["; [[ a ]]", "; for a in b; do ls; done", "; if ls; then ls; fi", "; coproc ls", `; ${"( ".repeat(4000)}`]
])("even * is unsure of case %#", (rest) => expect(gapIn(["*"], `echo ${rest}`)).toMatch(/^Allow rules cannot tell/))

it.each([
  ["git * main", "git log main", true],
  ["git * main", "git push origin main", false],
  ["echo '*'", "echo a", false],
  ["echo a*a", "echo a", false],
  ["echo a*b*c", "echo a-b-c", true],
  ["echo a*b*c", "echo a-c", false],
  ['git commit -m "a b"', "git commit -m a\\ b", true],
  ["CI=1 make > log", "CI=1 make > log", true],
  ["CI=1 make > log", "make", false],
  ["make && ls", "make", false],
  ["source env.sh", "source env.sh; source env.sh", true],
  ["eval *", "eval nope", false],
  ["", "ls", false]
])("the pattern %j and the line %j: %s", (pattern, line, isCovered) =>
  expect(gapIn([pattern], line) === undefined).toBe(isCovered)
)

const BITS = [
  ..."aa bb aa bb cc 2 = # ! - é { } ( ) ; & | && || ' ' \" \" \\ \\\\ $ ` < > 2>&1 >/dev/null time $(cc) '' \\\" \\'".split(
    " "
  ),
  ...Array.from("          \t\n")
]

// Bash has had the handler since version 4, which macOS lacks.
it.effect.skipIf(process.platform !== "linux")("bash runs no command but those that were read from a line", () =>
  Effect.gen(function* () {
    const lines = new Map()
    while (lines.size < Number(process.env.CAPSTAN_TEST_LINES ?? 400)) {
      const length = yield* Random.nextIntBetween(3, 12)
      const picks = yield* Effect.replicateEffect(Random.nextIntBetween(0, BITS.length - 1), length)
      const line = picks.map((at) => BITS[at]).join("")
      const commands = commandsIn(line)
      if (commands.every((words) => Array.isArray(words) && words.every(({ value }) => value !== undefined))) {
        lines.set(
          line,
          commands.map((words) => words.map(({ value }) => `<${value}>`).join(""))
        )
      }
    }
    // No program can be found, so each command only reports its words.
    const script = `exec 77>&1 >/dev/null 2>&1; PATH=/nowhere
      command_not_found_handle() { printf -v words '<%s>' "$@"; printf '%s\\0' "\${words//$'\\n'/%}" >&77; }
      while IFS= read -rd '' line; do (eval -- "$line"; wait) </dev/null; printf '\\1' >&77; done`
    const cwd = temporaryFolder()
    const input = [...lines.keys(), ""].join("\0")
    const ran = execFileSync("bash", ["--norc", "-p", "-c", script], { cwd, input, encoding: "utf8" }).split("\x01")
    const seen = [...lines].map(([line, read], at) => ({ line, read, ran: ran[at].split("\0").slice(0, -1) }))
    const isForeseen = ({ ran, read }) => ran.every((each) => read.some((one) => one.replaceAll("\n", "%") === each))
    expect(seen.filter((each) => !isForeseen(each))).toEqual([])
    expect(seen.filter(({ ran }) => ran.length > 0).length).toBeGreaterThan(lines.size * 0.8)
    expect(readdirSync(cwd)).toEqual([])
  }).pipe(Random.withSeed("lines"))
)

const sh = (command) => call("shell.run", { command })
const others = Plugin.make("others")
  .tool(Tool.make("deploy"), () => "ran")
  .tool(Tool.make("wipe"), () => "ran")
  .tool(Tool.make("learn").annotate(Tool.Readonly, true), () => grant([{ tool: "shell.run", pattern: "true:*" }]))
const under = (allow, script, loaded = []) => ({
  plugins: [shell, others],
  loaded: [permissions, ...loaded],
  runtime: { config: { permissions: { allow } } },
  script
})

it.live("a rule spares the question for its own tool, and a pattern only where the tool reads one", () =>
  Effect.gen(function* () {
    const calls = [sh("echo a"), sh("echo a; true"), call("deploy"), call("wipe")]
    const { agent, provide } = world(under(["shell.run(echo *)", "deploy", "wipe(*)"], [calls]))
    const { pending } = yield* provide(agent.processInbound("go"))
    expect(pending.map(({ name }) => name)).toEqual(["shell.run", "wipe"])
    expect(JSON.stringify(pending[0])).toContain('No allow rule covers \\"true\\".')
  })
)

it.live("a rule lifts no other guard's denial or question", () =>
  Effect.gen(function* () {
    const strict = Plugin.make("strict").guard("g", ({ name }) => Verdict[name === "deploy" ? "ask" : "deny"]("No."))
    const { agent, provide, requests } = world(
      under(["shell.run", "deploy"], [[sh("true"), call("deploy")], "ok"], [strict])
    )
    yield* Effect.gen(function* () {
      const { pending } = yield* agent.processInbound("go")
      expect(pending.map(({ name }) => name)).toEqual(["deploy"])
      yield* Capstan.approve(pending[0].id)
    }).pipe(provide)
    expect(results(requests[1]).map(({ status }) => status)).toEqual(["denied", "ok"])
  })
)

it.live("a grant joins the config's rules, holds across a restart, and ends with its turn", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const first = open(under(["shell.run(echo *)"], [call("learn"), call("deploy")]))
    const { pending } = yield* first.provide(Effect.flip(first.run()))
    const second = open(under(["shell.run(echo *)"], [sh("true && echo both"), "done", sh("true")]))
    yield* second.provide(Capstan.approve(pending[0].id))
    expect(results(second.requests[1]).at(-1).content).toBe("both\n[Exit status 0.]")
    expect((yield* second.provide(Effect.flip(second.run()))).pending).toMatchObject([{ name: "shell.run" }])
  })
)

it.effect.each(["git status", "shell.run(", "shell.run()", ""])("the rule %j stops the runtime from opening", (rule) =>
  Effect.gen(function* () {
    const { provide, run } = world(under([rule], []))
    expect((yield* Effect.flip(provide(run()))).message).toMatch(/"permissions".*A rule is a tool/s)
  })
)
