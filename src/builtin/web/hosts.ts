/** What the patterns of allow rules mean for a URL. */
import { domainToASCII } from "node:url"

/** A pattern is a host, or `*.` and a domain. Skills written for other agents put `domain:` before it. */
const covers = (pattern: string, host: string) => {
  const [, star, name = ""] = /^(?:domain:)?(\*\.)?([^\s/\\?#@*]+)$/i.exec(pattern.trim()) ?? []
  const wanted = domainToASCII(name)
  return wanted !== "" && (star ? host.endsWith(`.${wanted}`) : host === wanted)
}

/** Why the patterns do not cover the URL's host, or nothing if they do. */
export const gapIn = (patterns: ReadonlyArray<string>, url: string): string | undefined => {
  const host = URL.parse(url)?.hostname ?? ""
  return patterns.some((pattern) => covers(pattern, host))
    ? undefined
    : `No allow rule covers the host ${JSON.stringify(host)}.`
}
