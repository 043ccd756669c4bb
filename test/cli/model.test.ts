/** The settings of the model, and how its endings are shown. */
import { Effect } from "effect"
import { chmodSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { strictVendor } from "../provider/vendor.ts"
import { expectOneLine, KEY, runOn } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const withVendors = (scripts, use) =>
  Effect.runPromise(
    Effect.scoped(Effect.flatMap(Effect.forEach(scripts, strictVendor), (all) => Effect.promise(() => use(...all))))
  )

const withConfig = (text) => {
  const box = sandbox({ "home/config.toml": text })
  chmodSync(join(box.home, "config.toml"), 0o600)
  return box
}

const done = () => ({ text: "Done." })

it("flags and config.toml shape the request, and a flag wins", () =>
  withVendors([done], async (vendor) => {
    const { capstan } = withConfig(
      'effort = "high"\nmax-tokens = 900\n[headers]\nX-Team = "a"\nX-Pass = "${PASS}"\n[body]\ntop_p = 0.5\nuser = "file"'
    )
    const flags = ["--effort", "LOW", "--header", "x-team: b", "--body", '{"user":"flag"}']
    const result = await capstan([...runOn(vendor, "responses"), ...flags, "hi"], { env: { PASS: "open-sesame" } })
    expect(result).toMatchObject({ status: 0, stdout: "Done.\n" })
    expect(vendor.requests[0]).toMatchObject({
      headers: { "x-team": "b", "x-pass": "open-sesame" },
      body: { reasoning: { effort: "low" }, max_output_tokens: 900, top_p: 0.5, user: "flag" }
    })
  }))

it.each([
  [["--effort", "lots"], /effort.*minimal, low/],
  [["--max-tokens", "0"], /max-tokens/],
  [["--header", "sesame"], /a name, a colon and a value/],
  [["--body", "[1]"], /JSON object/]
])("%j is refused", async (flags, pattern) => {
  expectOneLine(await sandbox().capstan(["run", "--model", "demo:x", ...flags, "hi"]), 2, pattern)
})

it("a long wait goes at once to the fallback, which gets nothing that was meant for the first server", () =>
  withVendors([() => ({ status: 429, message: "Please retry in 2h." }), done], async (first, spare) => {
    const { capstan } = withConfig(`fallback = [{ model = "anthropic:m", base-url = "${spare.baseUrl}" }]`)
    const args = [...runOn(first), "--header", "X-Pass: open-sesame", "hi"]
    expect(await capstan(args, { env: { CAPSTAN_API_KEY: KEY } })).toMatchObject({
      status: 0,
      stdout: "Done.\n",
      stderr: expect.stringContaining("Falling back to anthropic:m.")
    })
    expect(first.requests).toHaveLength(1)
    expect(JSON.stringify(spare.requests)).not.toMatch(new RegExp(`${KEY}|sesame`))
    expectOneLine(await sandbox().capstan(args), 1, /Try again in 2h, at \d{4}-/)
  }))

it("an answer that was cut off is joined to the rest, or is said to be cut", () =>
  withVendors([(step) => (step === 1 ? { text: "wo." } : { text: "One, t", isCut: true })], async (vendor) => {
    const { capstan } = sandbox()
    expect(await capstan([...runOn(vendor), "hi"])).toMatchObject({ status: 0, stdout: "One, two.\n" })
    expect(await capstan([...runOn(vendor), "--max-tokens", "3", "hi"])).toMatchObject({
      stdout: "One, t\n",
      stderr: expect.stringContaining("cut off by the output limit")
    })
  }))

it("doctor --connect probes with a tool, and sends its result back", () =>
  withVendors([(step) => (step === 0 ? { calls: [{ name: "ping" }] } : done())], async (vendor) => {
    const flags = ["--model", "openai:gpt-6-luna", "--base-url", vendor.baseUrl]
    const { status, stdout } = await sandbox().capstan(["doctor", "--connect", ...flags])
    expect([status, stdout]).toEqual([0, expect.stringContaining("It called a tool, and took the result.")])
    expect(vendor.requests.at(-1).body.input.at(-1)).toMatchObject({ type: "function_call_output", output: "pong" })
  }))
