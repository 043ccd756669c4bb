/**
 * The resolve hook that gives plugins the host's `effect` and `effect-capstan`. It changes nothing for any other
 * module. On Node 20 it runs in a thread of its own, so it imports nothing.
 */
import type { ResolveFnOutput, ResolveHookContext } from "node:module"

/** Resolving this, followed by a URL, enrols that module from another thread. */
export const ENROL = "capstan-plugin:"

const SHARED = /^effect(-capstan)?(\/|$)/
const RELATIVE = /^\.\.?\//

/** A host that runs from source must not hand out its build. */
const hostConditions = import.meta.url.endsWith(".ts") ? ["effect-capstan-source"] : []

const entries = new Set<string>()
const imported = new Set<string>()

/** Marks a module as a plugin's entry. */
export const enrol = (url: string): void => void entries.add(url)

/** A plugin may sit in somebody else's CommonJS project, whose package.json says nothing about it. */
const asModule = (resolved: ResolveFnOutput): ResolveFnOutput => {
  if (!entries.has(resolved.url)) return resolved
  if (resolved.url.endsWith(".js")) return { ...resolved, format: "module" }
  const isTypeScript = resolved.url.endsWith(".ts") && process.features.typescript
  return isTypeScript ? { ...resolved, format: "module-typescript" } : resolved
}

type Resolved = ResolveFnOutput | Promise<ResolveFnOutput>

/** It answers as `next` does: at once under `registerHooks`, and with a Promise under `register`. */
export const resolve = (
  specifier: string,
  context: ResolveHookContext,
  next: (specifier: string, context: ResolveHookContext) => Resolved
): Resolved => {
  if (specifier.startsWith(ENROL)) {
    enrol(specifier.slice(ENROL.length))
    return { url: specifier, shortCircuit: true }
  }
  const { parentURL = "" } = context
  const isPlugins = entries.has(parentURL) || imported.has(parentURL)
  if (isPlugins && SHARED.test(specifier)) {
    const conditions = [...context.conditions, ...hostConditions]
    // The command's own hook, which comes next, reads `importer`.
    const asHost = { ...context, conditions, parentURL: import.meta.url, importer: parentURL }
    return next(specifier, asHost)
  }
  const finish = (resolved: ResolveFnOutput) => {
    if (isPlugins && RELATIVE.test(specifier)) imported.add(resolved.url)
    return asModule(resolved)
  }
  const resolved = next(specifier, context)
  return resolved instanceof Promise ? resolved.then(finish) : finish(resolved)
}
