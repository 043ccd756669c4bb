import { Effect } from "effect"
import { chromium } from "playwright-core"
import { expect } from "vitest"

/** The path of a Chromium. `.ci/run` always sets it. */
export const executablePath = process.env.CAPSTAN_TEST_CHROMIUM

const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

/** It can look up no name, so it reaches only what listens on 127.0.0.1. */
export const launch = () =>
  chromium.launch({
    executablePath,
    args: [...QUIET, "--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
  })

/** Send is disabled until the box's last request has its answer, and until the cards of answered calls have gone. */
export const sendFrom = async (page, text, key = "Enter") => {
  const box = page.getByLabel("Message", { exact: true })
  await box.fill(text)
  await page.getByRole("button", { name: "Send", exact: true, disabled: false }).waitFor()
  await box.press(key)
  await expect.poll(() => box.inputValue(), { timeout: 30_000 }).toBe("")
}

export const TOKEN = "the-token-7391"

export const bearer = ({ headers }) =>
  Effect.succeed(headers.authorization === `Bearer ${TOKEN}` ? { namespace: "default" } : undefined)
