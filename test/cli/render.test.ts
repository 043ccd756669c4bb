import { expect, it } from "vitest"
import { TurnRenderer } from "../../src/cli/render/turn.ts"

const text = (delta) => ({ kind: "text", delta })
const usage = { kind: "usage" }
const final = (text) => ({ kind: "final", text })

/** What a terminal gets for each event, with standard error in angle brackets. */
const live = (...events) => {
  const renderer = new TurnRenderer({ isLive: true })
  const writes = [...events.map((event) => renderer.take(event)), renderer.close()]
  return writes.map((each) => each.map(({ text, to }) => (to === "stdout" ? text : `<${text}>`)).join(""))
}

it("a terminal gets each delta as it comes, and the answer once", () => {
  const thought = { kind: "reasoning", delta: "Hm" }
  expect(live(thought, text("a"), text("b"), usage, final("ab"))).toEqual(["<Hm>", "<\n>a", "b", "\n", "", ""])
})

it("a CRLF or a character that is split between deltas stays whole", () => {
  expect(live(text("a\r"), text("\n\ud83d"), text("\ude00\r"), usage)).toEqual(["a", "\n", "😀", "\\u000d\n", ""])
})

it("a terminal is told to disregard a failed attempt", () => {
  const retry = { kind: "error", retrying: true, error: { reason: "network", message: "Lost." } }
  expect(live(text("Hal"), retry, text("Whole"), usage, final("Whole")).join("")).toBe(
    "Hal\n<Trying again; disregard the unfinished reply above. Lost.\n>Whole\n"
  )
})

it("an answer that came with no deltas is shown", () => {
  expect(live(usage, final("Cached")).join("")).toBe("Cached\n")
})

it("an interrupted line is ended", () => {
  expect(live(text("Hal"))).toEqual(["Hal", "\n"])
})
