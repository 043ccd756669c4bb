/** Adds a command. Put this file in `~/.capstan/plugins`, and run `capstan hello --name Ada`. */
import { Console, Effect, Schema } from "effect"
import { Command, Flag } from "effect/cli"
import { Plugin } from "effect-capstan"

const Config = Plugin.config(Schema.Struct({ greeting: Schema.String }))

const name = Flag.String("name").pipe(Flag.withDescription("Whom to greet"), Flag.withDefault("stranger"))

const hello = Command.make("hello", { name }, ({ name }) =>
  Effect.flatMap(Config, ({ greeting }) => Console.log(`${greeting}, ${name}.`))
).pipe(Command.withDescription("Greet someone."))

export default Plugin.make("hello").config(Config, { greeting: "Hello" }).cliCommand(hello)
