import { Effect } from "effect"
import { chromium } from "playwright-core"

/** The path of a Chromium. `.ci/run` always sets it. */
export const executablePath = process.env.CAPSTAN_TEST_CHROMIUM

const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

/** It can look up no name, so it reaches only what listens on 127.0.0.1. */
export const launch = () =>
  chromium.launch({
    executablePath,
    args: [...QUIET, "--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
  })

export const TOKEN = "the-token-7391"

export const bearer = ({ headers }) =>
  Effect.succeed(headers.authorization === `Bearer ${TOKEN}` ? { namespace: "default" } : undefined)
