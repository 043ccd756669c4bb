/** What a model's server will not take, such as an image or one tool's schema, and requests that do without it. */
import * as Arr from "effect/Array"
import { hash } from "node:crypto"
import { byIdentity } from "../../core/data/byIdentity.ts"
import type { FilePart, ImagePart, Message, Part } from "../../core/Message.ts"
import { type Effort, EFFORTS, type ModelRequest, type ToolSpec } from "../../core/ModelRequest.ts"
import { wireName } from "../../core/text/wireName.ts"
import { mention, sendable } from "./content.ts"

type Medium = ImagePart | FilePart

/** One thing to give up. */
export interface Concession {
  /** Hashes of the attachments, tools and output schemas to leave out, or `image` or `file` for all of that type. */
  readonly without?: ReadonlyArray<string>
  /** The effort that was refused, and what to ask for in its place. */
  readonly effort?: readonly [Effort, Effort | undefined]
  /** It follows the model's id in a sentence. */
  readonly warning: string
}

const hashOf = byIdentity((thing: object) => hash("sha256", JSON.stringify(thing)))

/** The attachment as it would be sent, unless that is as text. */
const asMedium = byIdentity((part: Part) => sendable([part]).filter((sent): sent is Medium => sent.type !== "text"))

const mediaIn = ({ messages }: ModelRequest) =>
  messages.flatMap((message) =>
    message.role === "assistant" || typeof message.content === "string" ? [] : message.content.flatMap(asMedium)
  )

/** Makes requests that keep to these concessions. What is unchanged keeps its identity from one to the next. */
export const conceding = (concessions: ReadonlyArray<Concession>): ((request: ModelRequest) => ModelRequest) => {
  const refused = new Set(concessions.flatMap(({ without = [] }) => without))
  const efforts = concessions.flatMap(({ effort }) => (effort === undefined ? [] : [effort]))
  const inWords = (part: Part): Part => {
    const [medium] = asMedium(part)
    const isRefused = medium !== undefined && (refused.has(medium.type) || refused.has(hashOf(medium)))
    return isRefused ? { type: "text", text: `${mention(medium)} The model's server would not accept it.` } : part
  }
  const message = byIdentity((given: Message): Message =>
    given.role === "assistant" || typeof given.content === "string"
      ? given
      : { ...given, content: given.content.map(inWords) }
  )
  const tools = byIdentity((given: ModelRequest["tools"]) => given.filter((tool) => !refused.has(hashOf(tool))))
  return (request) => ({
    ...request,
    messages: request.messages.map(message),
    tools: tools(request.tools),
    output: request.output && !refused.has(hashOf(request.output)) ? request.output : undefined,
    effort: efforts.reduce((effort, [from, to]) => (effort === from ? to : effort), request.effort)
  })
}

const ABOUT_MEDIA = /image|vision|multi.?modal|modalit|mmproj|pdf|document|\bfile|content.{0,20}must be a string/i
const ABOUT_SIZE = /too (large|big)|exceed|dimension|pixels|maximum|HTTP 413/i
const ABOUT_COUNT = /too many|(at most|up to|more than|maximum of) \d+ image/i
const ABOUT_CONTENT = /could not|unable to|failed to|corrupt|download|uploaded|valid (image|pdf|base64)|does not match/i

/** Only such words stop every session's attachments. Any other complaint may be about one bad file. */
const TAKES_NONE =
  /(image|pdf|file|document) inputs?|vision|multi.?modal|modalit|mmproj|must be a string|unknown variant|only supported by|support (images|pdfs|files|documents)\b/i

/** How many attachments are left out one at a time, before all of them are. */
const MOST_TRIED_SINGLY = 4

const forMedia = (complaint: string, request: ModelRequest): Array<Concession> => {
  const all = mediaIn(request)
  const leaving = (media: ReadonlyArray<Medium>): Concession => ({
    without: media.map(hashOf),
    warning: `would not accept ${media.length === 1 ? "an attachment, which is" : "some attachments, which are"} named in words instead`
  })
  if (ABOUT_COUNT.test(complaint)) return [leaving(all.slice(0, Math.ceil(all.length / 2)))]
  const isSize = ABOUT_SIZE.test(complaint)
  if (isSize || ABOUT_CONTENT.test(complaint) || !TAKES_NONE.test(complaint)) {
    const likeliest = isSize ? all.toSorted((a, b) => b.data.length - a.data.length) : all.toReversed()
    const singly = likeliest.slice(0, MOST_TRIED_SINGLY).map((medium) => leaving([medium]))
    return all.length > 1 ? [...singly, leaving(all)] : singly
  }
  const present = Arr.dedupe(all.map(({ type }) => type))
  return (present.length > 1 ? [["file"], ["image"], present] : [present]).map((types) => ({
    without: types,
    warning: `takes no ${types.join("s or ")}s, so each is named in words instead`
  }))
}

const ABOUT_TOOLS = /schema|function_?declarations|tools[.[]\d|grammar|invalid (function|tool) (param|defin)/i

/** When a server does not say which tool it means, each is left out in turn, the most complex first. */
const forTools = (complaint: string, { tools }: ModelRequest): Array<Concession> => {
  const index = /function_?declarations\[(\d+)/i.exec(complaint) ?? /tools[.[](\d+)/.exec(complaint)
  const named = tools.find(({ name }) => new RegExp(`(function|tool) .?${wireName(name)}(?![\\w-])`).test(complaint))
  const culprit = named ?? (index ? tools[Number(index[1])] : undefined)
  const size = (tool: ToolSpec) => JSON.stringify(tool.parameters).length
  return (culprit ? [culprit] : tools.toSorted((a, b) => size(b) - size(a))).map((tool) => ({
    without: [hashOf(tool)],
    warning: `refuses the schema of the tool "${tool.name}", so the model is not offered that tool`
  }))
}

const ABOUT_OUTPUT = /response_format|text\.format|output_config(?!\.effort)|output.format|json.mode|structured.output/i

const forEffort = (complaint: string, wanted: Effort): Array<Concession> => {
  const rank = (effort: Effort) => EFFORTS.indexOf(effort)
  const distance = (effort: Effort) => Math.abs(rank(effort) - rank(wanted) - 0.1)
  const listed = EFFORTS.filter((effort) => new RegExp(`\\b${effort}\\b`).test(complaint))
  const [nearest] = (listed.some((effort) => effort !== wanted) ? listed : (["low", "high"] as const))
    .filter((effort) => effort !== wanted)
    .toSorted((a, b) => distance(a) - distance(b))
  const isUsual = listed.length <= 1 && (wanted === "low" || wanted === "high")
  return (isUsual ? [undefined] : [nearest, undefined]).map((effort) => ({
    effort: [wanted, effort],
    warning: `does not take the effort "${wanted}", so it gets ${effort === undefined ? "its default" : `"${effort}"`}`
  }))
}

/** The concessions that might answer a complaint about this request, the likeliest first. */
export const concessionsFor = (complaint: string, request: ModelRequest): Array<Concession> => {
  const { effort, output } = request
  const isAboutOutput = ABOUT_OUTPUT.test(complaint)
  const hasMedia = mediaIn(request).length > 0
  return [
    ...(output && (isAboutOutput || ABOUT_TOOLS.test(complaint))
      ? [{ without: [hashOf(output)], warning: "cannot enforce the output Schema, so only the prompt asks for it" }]
      : []),
    ...(!isAboutOutput && ABOUT_TOOLS.test(complaint) ? forTools(complaint, request) : []),
    ...(hasMedia && (ABOUT_MEDIA.test(complaint) || complaint.includes("HTTP 413"))
      ? forMedia(complaint, request)
      : []),
    ...(effort && /effort|thinking|reasoning/i.test(complaint) ? forEffort(complaint, effort) : [])
  ]
}
