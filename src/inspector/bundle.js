// Bundles the page. `npm run build` keeps the result, and from source it is made when the page is first asked for.
// It is JavaScript because the build runs on Node 20.
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { build } from "rolldown"

const here = import.meta.dirname
const read = (...path) => readFileSync(join(here, ...path), "utf8")

const { output } = await build({
  input: join(here, "main.tsx"),
  platform: "browser",
  tsconfig: join(here, "tsconfig.json"),
  output: { minify: true },
  write: false
})

export const files = {
  html: read("index.html"),
  javascript: output[0].code,
  css: readdirSync(join(here, "styles"))
    .sort()
    .map((name) => read("styles", name))
    .join("")
}

/** The folders of the packages that are in it. */
export const packages = [
  ...new Set(output[0].moduleIds.flatMap((id) => /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(id)?.[0] ?? []))
]
