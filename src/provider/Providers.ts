/** A model by its name, as `PROVIDER:ID`. */
export { detect, type Detected, layer } from "./named.ts"
