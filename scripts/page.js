// Writes the inspector's page into dist, with the licences of the packages that are bundled in it.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { basename, join } from "node:path"
import { files, packages } from "../src/inspector/bundle.js"

const licences = packages.flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => /^licen[cs]e/i.test(name))
    .map((name) => `# ${basename(folder)}\n\n${readFileSync(join(folder, name), "utf8")}`)
)

mkdirSync("dist/inspector", { recursive: true })
writeFileSync("dist/inspector/page.js", `export const files = ${JSON.stringify(files)}\n`)
writeFileSync("dist/inspector/LICENSES.txt", licences.join("\n"))
