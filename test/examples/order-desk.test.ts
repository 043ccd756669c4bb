import { expect, it } from "vitest"
import { sandbox } from "../cli/capstan.ts"

const program = "examples/order-desk.ts"

it("the order desk runs twice with no key, and the command that it suggests shows its tape", async () => {
  const { capstan } = sandbox()
  const runs = [await capstan([], { program }), await capstan([], { program })]
  for (const { status, stderr, stdout } of runs) {
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" })
    expect(stdout).toContain("replies are scripted")
    expect(stdout).toContain("audit    orders.cancel: denied")
    expect(stdout).toContain("Orders now: kettle cancelled, espresso machine open.")
  }
  const shown = await capstan(/npm start -- (.*)/.exec(runs[0].stdout)[1].split(" "))
  expect(shown.stdout).toContain('denied: Denied by the guard "orders/refund-limit"')
})

it("the order desk turns to a provider whose key is set, and reports a bad key in one line", async () => {
  // A key with a line break is refused before any request.
  const { status, stderr, stdout } = await sandbox().capstan([], { program, env: { ANTHROPIC_API_KEY: "a\nb" } })
  expect(stdout).toMatch(/^Using anthropic:.*ANTHROPIC_API_KEY/)
  expect(stderr).toMatch(/^The key in ANTHROPIC_API_KEY[^\n]*\n$/)
  expect(status).toBe(1)
})
