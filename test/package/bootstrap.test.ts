import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdtempSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { checkout, node20, run, temporaryFolder, userEnvironment, writeFiles } from "./workspace.ts"

const root = temporaryFolder()

/** A project around the real script. The PATH in `env` holds only the given shell scripts. */
const project = (files: Record<string, string> = {}, programs: Record<string, string> = {}) => {
  const cwd = mkdtempSync(join(root, "project-"))
  writeFiles(cwd, {
    "scripts/run.js": readFileSync(join(checkout, "scripts/run.js"), "utf8"),
    "package.json": readFileSync(join(checkout, "package.json"), "utf8"),
    "package-lock.json": JSON.stringify({
      packages: { "": {}, "node_modules/a": { version: "2.0.0" }, "node_modules/other-os": { optional: true } }
    }),
    "node_modules/a/package.json": `{ "version": "2.0.0" }`,
    "examples/order-desk.ts": `console.log("desk" as string)`,
    ...files
  })
  const scripts = Object.entries(programs).map(([name, body]) => [name, `#!/bin/sh\n${body}\n`])
  writeFiles(join(cwd, "bin"), Object.fromEntries(scripts), 0o755)
  return { cwd, env: { PATH: join(cwd, "bin") } }
}

const start = ["scripts/run.js", "start"]

describe("scripts/run.js", () => {
  it("starts the example, and says nothing when all is installed", async () => {
    expect(await run([process.execPath, ...start], project())).toEqual({ status: 0, stdout: "desk\n", stderr: "" })
  })

  it("gives the CLI its arguments unchanged, and exits with its status", async () => {
    const cli = { "src/cli/main.ts": "console.log(JSON.stringify(process.argv.slice(2))); process.exitCode = 3" }
    const args = ["run", "--help", "two words; $HOME", ""]
    const { status, stdout } = await run([process.execPath, ...start, ...args], project(cli))
    expect([status, JSON.parse(stdout)]).toEqual([3, args])
  })

  it.for([
    ["SIGINT", 42],
    ["SIGTERM", 143]
  ] as const)("passes on a %s sent to npm, and waits for the task", async ([signal, status]) => {
    const example = `process.on("SIGINT", () => process.exit(42)); setTimeout(() => {}, 30_000); console.log("ready")`
    const { cwd } = project({ "examples/order-desk.ts": example })
    const child = spawn("npm", ["start", "--silent"], { cwd, env: userEnvironment() })
    await once(child.stdout, "data")
    child.kill(signal)
    expect(await once(child, "close")).toEqual([status, null])
  })

  it.for([
    ["stale", { "node_modules/a/package.json": `{ "version": "1.0.0" }` }],
    ["missing", { "package-lock.json": `{ "packages": { "node_modules/b": { "version": "1.0.0" } } }` }]
  ] as const)("installs %s dependencies, and keeps that off standard output", async ([, files]) => {
    const result = await run([process.execPath, ...start], project(files, { npm: `echo "npm $1"` }))
    expect(result).toEqual({ status: 0, stdout: "desk\n", stderr: expect.stringContaining("npm ci") })
  })

  it("installs before it builds, as npm pack needs in a fresh clone", async () => {
    const files = {
      "node_modules/a/package.json": "{}",
      "node_modules/typescript/package.json": `{ "bin": { "tsc": "tsc.js" } }`,
      "node_modules/typescript/tsc.js": "console.error('built')",
      "scripts/page.js": "console.error('page')",
      "scripts/bundle.js": "console.error('bundled')"
    }
    const { stderr } = await run([process.execPath, "scripts/run.js", "build"], project(files, { npm: `echo "$@"` }))
    expect(stderr).toMatch(/ci --include=dev .*\nbuilt\npage\nbundled\n$/)
  })

  it("builds once for an install from git: as npm packs its clone, and not as it installs there", async () => {
    const { cwd, env } = project({
      "node_modules/typescript/package.json": `{ "bin": { "tsc": "tsc.js" } }`,
      "node_modules/typescript/tsc.js": "console.log('built')",
      "scripts/page.js": "",
      "scripts/bundle.js": ""
    })
    const prepare = async (more) => {
      const options = { cwd, env: { ...env, npm_lifecycle_event: "prepare", ...more } }
      return (await run([process.execPath, "scripts/run.js", "build"], options)).stdout
    }
    const inClone = { _PACOTE_NO_PREPARE_: "git+file:///a" }
    const steps = [{}, inClone, { ...inClone, npm_package_resolved: cwd }]
    expect(await Promise.all(steps.map(prepare))).toEqual(["built\n", "", "built\n"])
  })

  it("stops when the install fails", async () => {
    const failing = project({ "node_modules/a/package.json": "{}" }, { npm: "exit 7" })
    expect(await run([process.execPath, ...start], failing)).toMatchObject({ status: 7, stdout: "" })
  })

  it("lists the tasks when given another", async () => {
    const result = await run([process.execPath, "scripts/run.js", "deploy"], project())
    expect(result).toMatchObject({ status: 2, stderr: expect.stringMatching(/start, .*test, .*build/) })
  })
})

describe.skipIf(!node20)("scripts/run.js on Node 20 (needs CAPSTAN_TEST_NODE20)", () => {
  it("installs Node 24 once, and runs the task on it", async () => {
    const micromamba = `echo "$@"; /bin/mkdir -p "$4/bin"; /bin/ln -s "${process.execPath}" "$4/bin/node"`
    const fresh = project({}, { micromamba })
    const first = await run([node20!, ...start], fresh)
    expect(first).toEqual({ status: 0, stdout: "desk\n", stderr: expect.stringContaining("conda-forge nodejs=24") })
    expect(await run([node20!, ...start], fresh)).toEqual({ status: 0, stdout: "desk\n", stderr: "" })
  })

  it("says what to install when there is no micromamba", async () => {
    const result = await run([node20!, ...start], project())
    expect(result).toEqual({ status: 1, stdout: "", stderr: expect.stringContaining("Node 22.19 or newer") })
  })

  it("builds afresh without another Node", async () => {
    const built = project({
      "dist/removed.js": "",
      "node_modules/typescript/package.json": `{ "bin": { "tsc": "tsc.js" } }`,
      "node_modules/typescript/tsc.js": "console.log(process.version)",
      "scripts/page.js": "console.log(process.version)",
      "scripts/bundle.js": "console.log(process.version)"
    })
    expect((await run([node20!, "scripts/run.js", "build"], built)).stdout).toMatch(/^(v20\..*\n){3}$/)
    expect(existsSync(join(built.cwd, "dist"))).toBe(false)
  })
})
