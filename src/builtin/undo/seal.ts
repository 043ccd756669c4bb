/** Saved copies are encrypted with a key that is kept outside the store, so no tape or export shows what a file held. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { createCipheriv, createDecipheriv, hash, randomBytes, randomUUID } from "node:crypto"
import { link, mkdir, readFile, rm, writeFile } from "node:fs/promises"
import { dirname } from "node:path"
import { deflateSync, inflateSync } from "node:zlib"
import { pathFrom } from "../paths.ts"

const [CIPHER, NONCE, TAG] = ["aes-256-gcm", 12, 16] as const

/** If two processes make a key at once, both use the first. */
const create = async (path: string) => {
  const draft = `${path}.${randomUUID()}`
  await mkdir(dirname(path), { recursive: true, mode: 0o700 })
  await writeFile(draft, `${randomBytes(32).toString("hex")}\n`, { mode: 0o600, flush: true })
  await link(draft, path).catch((error) => (error.code === "EEXIST" ? undefined : Promise.reject(error)))
  await rm(draft)
}

/** The key is the host's, so it is read from this machine and not through a sandbox. */
export const readKey = (keyFile: string, ifMissing: "create" | "fail") =>
  Effect.tryPromise({
    try: async () => {
      const path = pathFrom(process.cwd(), keyFile)
      const text = await readFile(path, "utf8").catch(async (error) => {
        if (error.code !== "ENOENT" || ifMissing === "fail") throw error
        await create(path)
        return readFile(path, "utf8")
      })
      if (text.trim().length < 32) throw new Error("it has fewer than 32 characters")
      return hash("sha256", text.trim(), "buffer")
    },
    catch: (error) => `The key ${keyFile} cannot be used: ${error instanceof Error ? error.message : "unknown error"}.`
  })

export const seal = (key: Buffer, bytes: Buffer) => {
  const nonce = randomBytes(NONCE)
  const cipher = createCipheriv(CIPHER, key, nonce)
  const body = [cipher.update(deflateSync(bytes, { level: 1 })), cipher.final()]
  return Buffer.concat([nonce, cipher.getAuthTag(), ...body]).toString("base64")
}

/** It gives nothing for what another key sealed, or what has been altered since. */
export const unseal = (key: Buffer, sealed: string) =>
  Result.try(() => {
    const bytes = Buffer.from(sealed, "base64")
    const cipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE), { authTagLength: TAG })
    cipher.setAuthTag(bytes.subarray(NONCE, NONCE + TAG))
    return inflateSync(Buffer.concat([cipher.update(bytes.subarray(NONCE + TAG)), cipher.final()]))
  }).pipe(Result.getOrUndefined)
