/** Files that other programs obey: an edit there could run code, or widen an agent's rights, later. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { join, relative } from "node:path"
import { destination, isWithin } from "../paths.ts"
import { refuse } from "./FileError.ts"
import { type Place, Workspace } from "./Workspace.ts"

const NAMES = [
  ...[".capstan", ".agents", ".claude", ".mcp.json"],
  ...[".git", ".gitconfig", ".gitmodules", ".githooks", ".husky", ".github", ".hg"],
  ...[".vscode", ".idea", ".devcontainer", ".envrc", ".npmrc", ".yarnrc.yml", "node_modules", ".ssh"],
  ...[".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile"]
]

/** Some file systems disregard letter case, and whatever follows a name's last letter. */
const plain = (name: string) =>
  name
    .toLowerCase()
    .split(":")[0]!
    .replace(/(?<![. ])[. ]+$/, "")

/** It goes by the path as it is written, which is what a person is shown. */
const isSensitive = (path: string) => path.split(/[\\/]/).some((name) => NAMES.includes(plain(name)))

/** It runs among the plugin's services, although a Tool's types cannot say so. */
export const needsApproval = ({ path }: { readonly path: string }) =>
  isSensitive(path) ||
  Effect.flatMap(Effect.serviceOption(Workspace), (workspace) => Option.getOrThrow(workspace).isReserved(path))

/** Refuses a path that gets to such a file by a link, since nobody was asked about that. */
export const refuseDisguise = Effect.fnUntraced(function* (workspace: string, { files, path, real }: Place) {
  if (isSensitive(path)) return
  const ways = [relative(workspace, real)]
  // One of those names may itself be a link, to a place with an ordinary name.
  for (const name of yield* Effect.orElseSucceed(files.readDirectory(workspace), () => NAMES)) {
    if (!isSensitive(name)) continue
    const target = yield* destination(files, join(workspace, name))
    if (isWithin(target, real) && !isWithin(target, workspace)) ways.push(join(name, relative(target, real)))
  }
  const way = ways.find(isSensitive)
  if (way === undefined) return
  return yield* refuse(path, `is also ${JSON.stringify(way)}, where a change needs approval. Use that path.`)
})
