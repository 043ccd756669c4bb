/** A Bot API on loopback, which refuses what Telegram's documentation says that it refuses. */
import { Effect } from "effect"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"

export const TOKEN = "777:AAH-secret_part0123456789"
export const ME = { id: 777, is_bot: true, first_name: "Bot", username: "Desk_bot" }

const refusal = (error_code, description, parameters?) => ({ ok: false, error_code, description, parameters })
const bad = (why) => refusal(400, `Bad Request: ${why}`)
export const tooMany = (retry_after) => refusal(429, `Too Many Requests: retry after ${retry_after}`, { retry_after })

const isInsidePair = (text, at) => !text.slice(0, at).isWellFormed()

const faultIn = ({ text, entities = [], parse_mode, reply_markup }) => {
  const buttons = reply_markup?.inline_keyboard.flat() ?? []
  if (buttons.length > 100 || buttons.some((each) => !each.text)) return "reply markup is invalid"
  if (buttons.some(({ callback_data = "" }) => callback_data === "" || Buffer.byteLength(callback_data) > 64))
    return "BUTTON_DATA_INVALID"
  if (text === undefined) return undefined
  if (parse_mode !== undefined) return "can't parse entities"
  if (!text.isWellFormed()) return "strings must be encoded in UTF-8"
  if (/^[\s\u200b-\u200f]*$/.test(text)) return "message text is empty"
  if (text.length > 4096) return "message is too long"
  if (entities.length > 100) return "ENTITIES_TOO_LONG"
  const isBroken = ({ offset, length }) =>
    length < 1 || offset + length > text.length || isInsidePair(text, offset) || isInsidePair(text, offset + length)
  return entities.some(isBroken) ? "entity is out of bounds, or ends inside a UTF-16 symbol" : undefined
}

const chatOf = (id) => ({ id, type: id < 0 ? "supergroup" : "private" })
const userOf = (id) => ({ id, is_bot: false, first_name: `User${id}` })
const marksIn = (text) =>
  Array.from(text.matchAll(/(?<!\S)(?:\/\w+(?:@\w+)?|@\w+)/g), ({ 0: { 0: first, length }, index: offset }) => ({
    type: first === "/" ? "bot_command" : "mention",
    offset,
    length
  }))

const make = (now) => {
  const [calls, refused, messages, writes, files] = [[], [], [], [], new Map()]
  let [updates, ids, open, waiting] = [[], 100, 0, undefined]

  /** One a second in a chat, 20 a minute in a group, and 30 a second in all. Edits count. */
  const flood = (chat) => {
    const within = (millis, where) =>
      writes.filter((each) => now() - each.at < millis && (where === undefined || each.chat === where)).length
    if (within(1000, chat) >= 1 || within(1000, undefined) >= 30) return tooMany(1)
    if (chat < 0 && within(60_000, chat) >= 20) return tooMany(30)
    writes.push({ chat, at: now() })
    return undefined
  }
  const writing = (write) => (body) => flood(body.chat_id) ?? (faultIn(body) ? bad(faultIn(body)) : write(body))
  const edit = writing(({ chat_id, message_id, text, entities, reply_markup }) => {
    const message = messages.find((each) => each.message_id === message_id && each.chat.id === chat_id)
    if (message === undefined) return bad("message to edit not found")
    const before = JSON.stringify(message)
    Object.assign(message, { reply_markup }, text && { text: text.trim(), entities })
    return JSON.stringify(message) === before ? bad("message is not modified") : message
  })

  const methods = {
    getMe: () => ({ ...ME, can_read_all_group_messages: true }),
    getUpdates: async ({ offset = 0, timeout = 0 }, response) => {
      waiting?.(refusal(409, "Conflict: terminated by other getUpdates request"))
      updates = updates.filter(({ update_id }) => update_id >= offset)
      const cut =
        updates.length === 0 &&
        timeout > 0 &&
        (await new Promise((resolve) => response.on("close", (waiting = resolve))))
      return cut || updates.slice(0, 100)
    },
    sendMessage: writing(({ chat_id, text, message_thread_id, ...rest }) => {
      const topic = message_thread_id && { message_thread_id, is_topic_message: true }
      messages.push({
        message_id: ++ids,
        date: 1,
        from: ME,
        chat: chatOf(chat_id),
        text: text.trim(),
        ...topic,
        ...rest
      })
      return messages.at(-1)
    }),
    editMessageText: edit,
    editMessageReplyMarkup: edit,
    sendChatAction: () => true,
    answerCallbackQuery: ({ text = "" }) => text.length <= 200 || bad("MESSAGE_TOO_LONG"),
    getFile: ({ file_id }) => {
      if (!files.has(file_id)) return bad("invalid file_id")
      return files.get(file_id).length > 20 * 2 ** 20 ? bad("file is too big") : { file_id, file_path: file_id }
    }
  }

  const push = (update) => {
    updates.push({ ...structuredClone(update), update_id: ++ids })
    waiting?.()
    return update
  }

  const api = {
    root: "",
    calls,
    /** The requests that broke a limit. */
    refused,
    messages,
    files,
    /** By method, what is done before a request is answered. What it gives is the answer. */
    before: {},
    open: () => open,
    unconfirmed: () => updates.length,
    callsTo: (name) => calls.filter(({ method }) => method === name),
    inChat: (id) => messages.filter(({ chat }) => chat.id === id),
    texts: (id) => api.inChat(id).map(({ text }) => text),
    push,
    say: (user, text, { chat = user, ...more } = {}) => {
      const said = more.photo || more.document ? { caption: text } : { text }
      const marks = text && { [said.text ? "entities" : "caption_entities"]: marksIn(text) }
      const message = { message_id: ++ids, date: 1, from: userOf(user), chat: chatOf(chat), ...said, ...marks, ...more }
      return push({ message })
    },
    press: (user, message, label, data?) => {
      data ??= message.reply_markup.inline_keyboard.flat().find(({ text }) => text === label).callback_data
      return push({ callback_query: { id: `${++ids}`, from: userOf(user), message, data } })
    }
  }

  const respond = async (request, response) => {
    open++
    response.on("close", () => open--)
    const [, isFile, token, name] = /^(\/file)?\/bot([^/]*)\/(.*)$/.exec(request.url) ?? []
    const method = isFile ? "download" : name
    const body = isFile ? {} : await json(request).catch(() => ({}))
    calls.push({ method, body, at: now() })
    const forced = token === TOKEN ? await api.before[method]?.(body, response) : refusal(401, "Unauthorized")
    if (response.destroyed || response.headersSent) return
    if (isFile && !forced) return void response.end(files.get(name))
    const result = forced || (await (methods[method]?.(body, response) ?? refusal(404, "Not Found")))
    if (result.ok === false && !forced) refused.push(`${method}: ${result.description}`)
    response
      .writeHead(result.error_code ?? 200)
      .end(JSON.stringify(result.ok === false ? result : { ok: true, result }))
  }
  return { api, server: createServer((request, response) => void respond(request, response)) }
}

/** Starts one for the scope. `now` is the clock by which it counts rates. */
export const botApi = (now = Date.now) =>
  Effect.acquireRelease(
    Effect.callback((resume) => {
      const { api, server } = make(now)
      server.listen(0, "127.0.0.1", () => {
        api.root = `http://127.0.0.1:${server.address().port}`
        resume(Effect.succeed({ api, server }))
      })
    }),
    ({ server }) => Effect.sync(() => server.close().closeAllConnections())
  ).pipe(Effect.map(({ api }) => api))
