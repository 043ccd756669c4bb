/** Sessions made by the real runtime, on each store. */
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { ProviderError } from "effect-capstan/core"
import { MemoryTapeStore, Tapes, TapeStore } from "effect-capstan/tape"
import { call, Echo, Pay, world } from "../harness.ts"
import { backends, durable, lacks, open, POSTGRES, scratch } from "./stores.ts"

export const id = (session = "s", namespace = "default") => ({ namespace, session })

export const stores = { memory: () => MemoryTapeStore.layer, ...backends }
export const openStore = (name) => Effect.flatMap(scratch, (folder) => open({ ...stores, ...durable }[name](folder)))

const script = ({ messages }) => {
  const { role, content } = messages.findLast((message) => !message.transient)
  if (role === "tool") return "done"
  if (content === "fail") return Stream.fail(new ProviderError({ reason: "quota", message: "No." }))
  if (content === "pay") return call("pay", { amount: 1 })
  return content === "echo" ? call("echo", { text: "echoed" }) : "ok"
}

/** Each turn leaves its message in the sidecar `notes`, before anything of it is on the session's tape. */
const desk = Plugin.make("desk")
  .sidecar("notes")
  .loadState("note", ({ envelope }) =>
    Turn.use(({ tape }) => Effect.as(tape.sidecar("notes").append(envelope.content), {}))
  )
  .tool(Echo, ({ text }) => text)
  .tool(Pay, () => "paid")
  .guard("ask", ({ tool }) => (tool.name === "pay" ? Verdict.ask("Money") : Verdict.allow))

/** Opens a runtime on a store until the scope closes. */
export const runtimeOn = Effect.fnUntraced(function* (store, { plugins = [], ...options } = {}) {
  const host = [Layer.succeed(TapeStore, store)]
  const { layer, requests } = world({ script, plugins: [desk, ...plugins], host, ...options })
  const provide = Effect.provideContext(yield* Layer.build(layer))
  const say = (content, session = "s", options = {}) => provide(Capstan.processInbound({ content, session }, options))
  /** What the user has said, as the model sees it at the next turn. */
  const context = (session = "s") =>
    Effect.map(say("next", session), () =>
      requests.at(-1).messages.flatMap(({ role, content }) => (role === "user" && content !== "next" ? [content] : []))
    )
  const sidecar = (session = "s") => store.read({ namespace: `default\0sidecars\0${session}`, session: "notes" })
  const notes = (session = "s") => Effect.map(sidecar(session), (entries) => entries.map(({ data }) => data))
  return { store, say, context, notes, sidecar, requests, provide }
})

export const names = Effect.map(Tapes.list("default"), (tapes) => tapes.map(({ session }) => session).sort())
export const failure = (effect) => Effect.map(Effect.flip(effect), ({ _tag, message }) => `${_tag}: ${message}`)

/** Declares a test for each store. Afterwards, every session must keep the laws. */
export const onStores = (behaviour, test, which = [...Object.keys(stores), POSTGRES]) =>
  describe(behaviour, () => {
    for (const name of which)
      it.effect.skipIf(lacks(name))(name, () =>
        Effect.gen(function* () {
          const runtime = yield* runtimeOn(yield* openStore(name))
          yield* runtime.provide(Effect.gen(() => test(runtime)))
          for (const session of yield* runtime.provide(names)) {
            expect((yield* runtime.provide(Tapes.verify(id(session)))).violations).toEqual([])
          }
        })
      )
  })

export const inMemory = (behaviour, test) => onStores(behaviour, test, ["memory"])
