#!/usr/bin/env node
/** The installed `capstan` command. It picks the bundle or the modules, so it imports nothing of either. */
import * as NodeModule from "node:module"
import { canShareBundle, shareBundle, startBundle } from "./bundle.ts"
import { cacheFolder, ifPossible } from "./codeCache.ts"

/** Each begins with `beforeTurn`, which finds out whether it would load code from outside. */
const TAKE_TURNS = ["run", "chat", "resume", "approve", "deny", "answer"]

const args = process.argv.slice(2)
const [name = ""] = args
const cache = ifPossible(() => cacheFolder(name === "run" || name === "chat"))

const asModules = () => {
  if (cache !== undefined) NodeModule.enableCompileCache?.(cache)
  void import("./main.ts")
}

if (canShareBundle()) {
  shareBundle()
  startBundle(args, cache)
} else if (TAKE_TURNS.includes(name)) startBundle(args, cache, asModules)
else asModules()
