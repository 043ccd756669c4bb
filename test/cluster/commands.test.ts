import { expect, it } from "vitest"
import { readdirSync } from "node:fs"
import { expectOneLine } from "../cli/capstan.ts"
import { sandbox } from "../cli/warm.ts"

it.each([[["worker"]], [["gateway", "--cluster", "--store", "jsonl:tapes"]]])(
  "%j refuses a store that nodes cannot share, and makes no file",
  async (args) => {
    const { capstan, folder } = sandbox()
    expectOneLine(await capstan([...args, "--model", "demo:echo"]), 2, /must share their store/)
    expect(readdirSync(folder, { recursive: true })).toEqual(["work"])
  }
)
