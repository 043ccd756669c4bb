/** The `@example`s of the doc comments in `src`, as modules to type-check. */
import { globSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { checkout } from "./package/workspace.ts"

/** All that an example may use without declaring it. */
const SCOPE = `
import { it } from "@effect/vitest"
import { Config, Console, Context, Effect, Layer, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Approvals, Approver, DataFlow, Wait } from "effect-capstan/agent"
import { Router, Timers } from "effect-capstan/channel"
import { Cluster } from "effect-capstan/cluster"
import * as Http from "effect-capstan/http"
import { loadPlugins } from "effect-capstan/plugin"
import { Anthropic, ChatCompletions, Demo, Fallback, Providers, Responses } from "effect-capstan/provider"
import { type Model, ModelCall, Stage } from "effect-capstan/stage"
import { JsonlTapeStore, MemoryTapeStore, messagesOf, PostgresTapeStore, SqliteTapeStore, Tapes } from "effect-capstan/tape"
import { Conformance, Eval, Laws, Test } from "effect-capstan/testing"

const Refund = Tool.make("refund", { parameters: Schema.Struct({ id: Schema.Int, amount: Schema.Finite }) })
declare const CurrentUser: Context.Service<"CurrentUser", { name: string }>
declare const findUser: (token: string | undefined) => Effect.Effect<{ id: string; team: string } | undefined>
declare const id: string
declare const orders: Plugin.Plugin
declare const support: Agent.Agent<never, Model>
`

const examplesIn = (file: string) => {
  const text = readFileSync(join(checkout, file), "utf8")
  return [...text.matchAll(/\* @example\b([^]*?)\*\//g)].map(({ 1: example, index }) => {
    const line = text.slice(0, index).split("\n").length
    // An example is the body of a generator. Blank lines make a line number in an error the source's own.
    const body = "\n".repeat(line - 1) + example.replaceAll(/^ *\*/gm, "")
    return [`${file}.${line}.ts`, `export const example = Effect.gen(function* () {${body}})${SCOPE}`]
  })
}

/** For each example, a file name that says where it is, and the text of its module. */
export const docExamples = globSync("src/**/*.ts", { cwd: checkout }).flatMap(examplesIn)
