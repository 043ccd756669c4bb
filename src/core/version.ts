import { createRequire } from "node:module"

/** This release's version, and the versions of Node that it supports. */
export const { version, engines }: { readonly version: string; readonly engines: { readonly node: string } } =
  createRequire(import.meta.url)("../../package.json")
