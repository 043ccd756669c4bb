/** The first has the loader's own types. The Layers have a result only when called, as in user.types.ts. */
const UNNAMED = /\.(Wiring|(Capstan|Cluster|Test)\.layer)$/

const pathsIn = (module: object, at: string): Array<string> =>
  Object.entries(module).flatMap(([name, value]) =>
    value?.[Symbol.toStringTag] === "Module" ? pathsIn(value, `${at}.${name}`) : `${at}.${name}`
  )

/** A file that exports every public value, or its result if it is a function, and imports no name to call them by. */
export const exportingResults = async (specifiers: ReadonlyArray<string>) => {
  const paths = await Promise.all(specifiers.map(async (each, at) => pathsIn(await import(each), `m${at}`)))
  return [
    `declare const every: typeof import("./every.mjs")`,
    "declare const resultOf: <F>(value: F) => F extends (...args: any) => infer Result ? Result : F",
    ...paths
      .flat()
      .filter((path) => !UNNAMED.test(path))
      .map((path) => `export const ${path.replaceAll(".", "_")} = resultOf(every.${path})`)
  ].join("\n")
}
