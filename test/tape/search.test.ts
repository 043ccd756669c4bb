import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { Tapes, TapeStore } from "effect-capstan/tape"
import { id, onStores } from "./sessions.ts"
import { POSTGRES, write } from "./stores.ts"

const find = (query, options = {}) =>
  Effect.map(Tapes.search(query, { namespace: "default", ...options }), (hits) => hits.map(({ snippet }) => snippet))

const texts = [
  "Refund order #7, NOT 8",
  "我的订单在哪里",
  "单订 apart",
  "Café ＡＢＣ ⑴",
  "주문을 취소",
  "see 😀",
  "a\0b \ud800"
]

onStores("a search finds whole words in any script, and no text is an operator", function* ({ say }) {
  for (const text of texts) yield* say(text)
  const queries = [
    ["refund", "7 ORDER", "NOT", "order-7", '"refund', "refund*", "^refund", "(8)"],
    ["订单", "订单在哪", "哪里 我"],
    ["单订"],
    ["cafe", "cafe\u0301", "abc", "⑴"],
    ["주문"],
    ["😀"],
    ["a\0b"]
  ]
  for (const [index, text] of texts.entries()) {
    for (const query of queries[index]) expect(yield* find(query), query).toEqual([text])
  }
  const many = Array.from({ length: 5000 }, (_, index) => `w${index}`).join(" ")
  const none = [
    "",
    " ",
    '"',
    "*",
    "'; --",
    "\0",
    "\ud800",
    "refun",
    "7-order",
    "refund OR see",
    "text:refund",
    "NEAR(a b)"
  ]
  for (const query of [...none, "§hidden", many, "x".repeat(100_000)]) expect(yield* find(query)).toEqual([])
})

onStores("a word finds its regular English forms, and no word that only begins like it", function* ({ say }) {
  const said = ["refunds", "refunded boxes", "a policy", "shipping invoices", "invoicing", "notes thing seed"]
  for (const text of said) yield* say(text)
  const found = {
    refund: ["refunded boxes", "refunds"],
    refunds: ["refunds"],
    "box refund": ["refunded boxes"],
    "refund-box": ["refunded boxes"],
    "box-refund": [],
    policies: ["a policy"],
    "policies a": ["a policy"],
    invoice: ["invoicing", "shipping invoices"],
    "ship invoice refund box": [],
    ship: ["shipping invoices"],
    not: [],
    the: [],
    see: []
  }
  for (const [query, texts] of Object.entries(found)) expect(yield* find(query), query).toEqual(texts)
})

onStores("a search looks up further words only while many entries are candidates", function* ({ say }) {
  yield* say("refunds today")
  for (let count = 0; count < 17; count++) yield* say(count === 0 ? "invoices today" : "invoices")
  const store = yield* TapeStore
  const asked = []
  const search = store.search && ((namespace, words) => (asked.push(words[0]), store.search(namespace, words)))
  const finding = (query) => Effect.provideService(find(query), TapeStore, { ...store, search })
  expect(yield* finding("today refund")).toEqual(["refunds today"])
  expect(asked).not.toContain("today")
  expect(yield* finding("today invoice")).toEqual(["invoices today"])
  expect(asked.includes("today")).toBe(search !== undefined)
})

onStores("a search keeps to its namespace and session, and to text that is not hidden", function* ({ say }) {
  yield* say("needle elsewhere", "s", { namespace: "other" })
  yield* say("needle one")
  yield* say("needle two", "t")
  yield* say("echo")
  const anchor = yield* Tapes.handoff(id(), { name: "unsearched", summary: "needle summary" })
  expect(yield* find("needle")).toEqual(["needle summary", "needle one", "needle two"])
  expect(yield* find("needle", { session: "t" })).toEqual(["needle two"])
  expect(yield* find("needle", { limit: 1 })).toEqual(["needle summary"])
  expect([yield* find("echoed"), yield* find("unsearched")]).toEqual([["echoed"], []])
  yield* Tapes.hide(id(), anchor)
  yield* Tapes.delete(id("t"))
  yield* say("thread", "t")
  expect([yield* find("needle"), yield* find("thread")]).toEqual([["needle one"], ["thread"]])
})

onStores("a search sees every entry, however many came since the last one", function* ({ store, say }) {
  const summary = `${"😀".repeat(99)} the\nneedle ${"😀".repeat(200)}`
  yield* say("one")
  for (const total of [600, 1200]) {
    yield* write(store, 600, { kind: "anchor", name: "n", summary }, [], id())
    const snippets = yield* find("needle", { limit: Infinity })
    expect(snippets).toHaveLength(total)
    expect(snippets[0]).toMatch(/^…(😀)+ the needle (😀)+…$/u)
  }
})

onStores(
  "the index proposes only entries with the words, and forgets a removed tape",
  function* ({ store, say }) {
    yield* Effect.forEach(["needle", "hay"], (text) => say(text))
    expect(yield* store.search("default", ["needle"])).toEqual([{ session: "s", position: 2 }])
    yield* Tapes.delete(id())
    expect(yield* store.search("default", ["needle"])).toEqual([])
  },
  ["sqlite", POSTGRES]
)
