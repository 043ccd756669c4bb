/** What a store, a model adapter, a channel or a plugin must do, as cases for any test runner. */
export { type Case, NotConforming } from "./Case.ts"
export { channel, type ChannelOptions, type Transport } from "./channel.ts"
export { type Fake, model, type ModelOptions, type Scripted } from "./model.ts"
export { plugin, type PluginOptions } from "./plugin.ts"
export { store, type StoreOptions } from "./store.ts"
