/** Which addresses may be connected to. */
import * as Result from "effect/Result"
import * as IpNetwork from "effect/net/IpNetwork"
import * as NetAddress from "effect/net/NetAddress"

const network = IpNetwork.fromStringUnsafe

/** From IANA's special-purpose registries. The first that holds an address names it. */
const KINDS = Object.entries({
  loopback: "127.0.0.0/8 ::1/128",
  private: "10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10",
  "link-local": "169.254.0.0/16 fe80::/10",
  multicast: "224.0.0.0/4 ff00::/8",
  // 168.63.129.16 is how an Azure machine reaches its host. The last three are all of IPv6 but 2000::/3.
  reserved: `0.0.0.0/8 168.63.129.16/32 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24
    203.0.113.0/24 240.0.0.0/4 2001::/23 2001:db8::/32 3fff::/20 ::/3 4000::/2 8000::/1`
}).flatMap(([kind, ranges]) => ranges.split(/\s+/).map((range) => ({ kind, range: network(range) })))

/** IPv6 addresses that lead to an IPv4 one, and the byte at which that starts: mapped, NAT64 and 6to4. */
const CARRIERS = [
  { range: network("::ffff:0:0/96"), at: 12 },
  { range: network("64:ff9b::/96"), at: 12 },
  { range: network("2002::/16"), at: 2 }
]

const destinationOf = (address: NetAddress.IpAddress) => {
  const carrier = CARRIERS.find(({ range }) => IpNetwork.contains(range, address))
  if (carrier === undefined || !NetAddress.isIpv6Address(address)) return address
  return NetAddress.ipv4FromBytesUnsafe(
    Uint8Array.from(NetAddress.ipv6ToOctets(address).slice(carrier.at, carrier.at + 4))
  )
}

/** The kind of address that this is, if it is neither public nor in `allow`. */
export const refusedAs = (text: string, allow: ReadonlyArray<IpNetwork.IpNetwork>): string | undefined => {
  const address = Result.getOrUndefined(NetAddress.ipFromString(text))
  if (address === undefined) return "unreadable"
  const destination = destinationOf(address)
  if (allow.some((range) => IpNetwork.contains(range, destination))) return undefined
  return KINDS.find(({ range }) => IpNetwork.contains(range, destination))?.kind
}
