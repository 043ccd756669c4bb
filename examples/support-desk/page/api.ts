/** Requests to the server, as the user that the address names. */
import { useEffect, useState } from "react"

export const user = new URLSearchParams(location.search).get("as") ?? "ada"
export const headers = { authorization: `Bearer ${user}`, "content-type": "application/json" }

export const request = async (method: string, path: string, body?: object) => {
  const response = await fetch(path, { method, headers, body: body ? JSON.stringify(body) : null })
  if (response.ok) return response
  const { message = response.statusText } = await response.json().catch(() => ({}))
  throw new Error(message)
}

/** What a route gives, read again each second. While the server is away, the last value stands. */
export const usePolled = <A>(path: string) => {
  const [value, setValue] = useState<A>()
  useEffect(() => {
    const read = () => void request("GET", path).then(async (response) => setValue(await response.json()), console.warn)
    const timer = setInterval(read, 1000)
    read()
    return () => clearInterval(timer)
  }, [path])
  return value
}
