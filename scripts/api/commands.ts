/** Each command of the command line, with its arguments and flags. */
import type * as Command from "effect/cli/Command"
import type { HelpDoc } from "effect/cli/HelpDoc"
import { capstan } from "../../src/cli/commands/capstan.ts"

/** Every command has this method, which `--help` calls and Effect's types leave out. */
type Documented = Command.Command.Any & { readonly buildHelpDoc: (path: ReadonlyArray<string>) => HelpDoc }

const linesOf = (command: Command.Command.Any, above: ReadonlyArray<string>): Array<string> => {
  const path = [...above, command.name]
  const { args = [], flags } = (command as Documented).buildHelpDoc(path)
  const words = args.map(({ name, required, variadic }) => `${required ? name : `[${name}]`}${variadic ? "..." : ""}`)
  const options = flags.map(
    ({ aliases, name, type }) => `  ${[`--${name}`, ...aliases].join(", ")}${type === "boolean" ? "" : ` ${type}`}`
  )
  const below = command.subcommands.flatMap(({ commands }) => commands.flatMap((each) => linesOf(each, path)))
  return [[...path, ...words].join(" "), ...options.toSorted(), ...below]
}

export const commands = () => linesOf(capstan([]), []).join("\n")
