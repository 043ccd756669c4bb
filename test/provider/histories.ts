/** Histories that a strict provider would refuse as they stand. */
import { assistant, call, result, user } from "./loopback.ts"

export const image = { type: "image", mediaType: "image/png", data: "aGk=" }
const text = (text) => ({ type: "text", text })
const file = (mediaType) => ({ type: "file", mediaType, data: "aGk=", name: "a" })

export const textMessages = [
  user("Hello"),
  user(" \n"),
  user([]),
  user([text(""), text("half \ud83d"), file("text/plain"), file("application/zip")]),
  assistant([]),
  assistant([text(" ")]),
  assistant([{ type: "reasoning", text: "hm" }], "another:model"),
  assistant([text("ok \udc00"), call("aaaaaaaaa", { arguments: '{"path":' })]),
  assistant([call("bbbbbbbbb", { arguments: "[1]" }), call("ccccccccc", { arguments: '{"a":"\\ud800"}' })]),
  assistant([call("", { arguments: "" }), call(""), call("no good", { name: "a tool/with spaces" })]),
  result("aaaaaaaaa", ""),
  result("bbbbbbbbb", [], "denied"),
  result("ccccccccc", "\ud800"),
  result("", "ok")
]

export const mediaMessages = [
  user([image, file("application/pdf")]),
  result("aaaaaaaaa", [image]),
  result("bbbbbbbbb", [text("see"), image], "error")
]

/** Lists of up to eight of `messages`, the same ones on every run. */
export const histories = (messages, count) => {
  let state = 11
  const below = (n) => (state = (state * 48271) % 2147483647) % n
  return Array.from({ length: count }, () => Array.from({ length: below(9) }, () => messages[below(messages.length)]))
}
