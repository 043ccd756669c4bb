/** The formats that models can see, by their first bytes. */
const signatures = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  ["image/gif", /^474946383[79]61/],
  ["image/webp", /^52494646.{8}57454250/]
] as const

export const SIGNATURE_BYTES = 12

export const imageTypeOf = (start: Buffer) => signatures.find(([, shape]) => shape.test(start.toString("hex")))?.[0]
