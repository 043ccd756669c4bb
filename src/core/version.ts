import { createRequire } from "node:module"

/** This release's version. */
export const { version }: { readonly version: string } = createRequire(import.meta.url)("../../package.json")
