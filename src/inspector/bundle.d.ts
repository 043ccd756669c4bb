export const files: Readonly<Record<"html" | "javascript" | "css", string>>
export const packages: ReadonlyArray<string>
