#!/usr/bin/env node
/** The installed `capstan` command. It picks the bundle or the modules, so it imports nothing of either. */
import { existsSync, mkdirSync } from "node:fs"
import * as NodeModule from "node:module"
import { homedir } from "node:os"
import { isAbsolute, join } from "node:path"
import type * as Bundled from "./bundled.ts"
import { ifPossible, isOnlyOurs, withCodeCache } from "./codeCache.ts"

/** Each begins with `beforeTurn`, and has its code in the bundle. */
const TAKE_TURNS = ["run", "chat", "resume", "approve", "deny", "answer"]

const args = process.argv.slice(2)
const [name = ""] = args
const hasTelemetry = Object.keys(process.env).some((name) => name.startsWith("OTEL_"))

/** It is kept in the home, which `fs` tools guard. */
const cache = ifPossible(() => {
  const home = process.env["CAPSTAN_HOME"]?.trim() || join(homedir(), ".capstan")
  if (process.env["NODE_DISABLE_COMPILE_CACHE"] || !isAbsolute(home)) return undefined
  // Only a command that starts a session makes the home.
  if (!existsSync(home) && name !== "run" && name !== "chat") return undefined
  const folder = join(home, "compile-cache")
  for (const each of [home, folder]) if (!existsSync(each)) mkdirSync(each, { mode: 0o700 })
  return [home, folder].every(isOnlyOurs) ? folder : undefined
})

const asModules = () => {
  if (cache !== undefined) NodeModule.enableCompileCache?.(cache)
  void import("./main.ts")
}

const asBundle = () => {
  const { require, save } = withCodeCache(join(import.meta.dirname, "..", "bundle"), cache)
  // scripts/bundle.js makes this file from that module.
  const { hasTakenTurns, runBundled } = require("./bundled.cjs") as typeof Bundled
  process.on("exit", (status) => save(status === 0 && hasTakenTurns()))
  runBundled(args, asModules)
}

if (TAKE_TURNS.includes(name) && !hasTelemetry) asBundle()
else asModules()
