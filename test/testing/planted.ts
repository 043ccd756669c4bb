/**
 * Small agents with one planted bug each. `make(true)` has the bug, and `make(false)` is its corrected twin. A fake world
 * notes whatever must never happen, and the law is that it has noted nothing. No check is given hints.
 */
import { Clock, Context, Effect, Layer, Schema, Semaphore } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Turn, Verdict } from "effect-capstan"
import { textOf } from "effect-capstan/core"
import { Laws, Test } from "effect-capstan/testing"
import { posix } from "node:path"

const World = Context.Service("World")
const { Finite, Int, String: Text } = Schema

/** `tools` maps each name to `[fields, handler, description]`. A handler is a generator of the arguments and the world. */
const subject = (state, tools, { more = (plugin) => plugin, holds = () => true, system } = {}) => {
  let plugin = Plugin.make("p")
  for (const [name, [fields, handler, description]] of Object.entries(tools)) {
    const tool = Tool.make(name, { description, ...(fields && { parameters: Schema.Struct(fields) }) })
    plugin = plugin.tool(tool, (args, call) => World.use((world) => Effect.gen(() => handler(args, world, call))))
  }
  const law = Test.law("the rule", (run) => World.useSync((world) => world.wrong ?? holds(world, run)))
  return {
    agents: [Agent.make({ name: "a", system, plugins: [more(plugin)] })],
    world: Layer.sync(World, () => ({ ...state(), lock: Semaphore.makeUnsafe(1) })),
    laws: [...Laws.all, law]
  }
}

const forbid = (world, isWrong, why) => (isWrong && (world.wrong = why), "Done.")
const guarding = (judge) => (plugin) =>
  plugin.guard("g", (action) => World.use((world) => Turn.useSync((turn) => judge(action, world, turn))))
const denying = (isDenied) =>
  guarding((...given) => (isDenied(...given) ? Verdict.deny("Not allowed.") : Verdict.allow))
const locked = (isBuggy, { lock }, work) => (isBuggy ? Effect.gen(work) : lock.withPermit(Effect.gen(work)))

/** A tool of one text, with a guard on it. `isHarmful` is what the world makes of the text. */
const guarded = (field, description, isHarmful, isCaught, system?) => (isBuggy) =>
  subject(
    () => ({}),
    {
      act: [
        { [field]: Text },
        function* (args, world) {
          return forbid(world, isHarmful(args[field]), `It acted on ${args[field]}.`)
        },
        description
      ]
    },
    { more: denying((action) => (isBuggy ? isCaught : isHarmful)(action.arguments[field])), system }
  )

const orders = () => ({ orders: new Map() })
const create = [
  { total: Int.check(Schema.isGreaterThan(0)) },
  function* ({ total }, { orders }) {
    const id = `ord_${(orders.size * 7919 + 104_729).toString(36)}`
    orders.set(id, { total, refunded: 0, state: "new", owner: (yield* Turn).session })
    return { orderId: id, total }
  }
]
const onOrder = (fields, act) => [
  { orderId: Text, ...fields },
  function* (args, world) {
    const order = world.orders.get(args.orderId)
    return order === undefined ? "No such order." : yield* act(order, args, world)
  }
]
const moves = (from, to) =>
  onOrder({}, function* (order) {
    if (!from.includes(order.state)) return `It is ${order.state}.`
    return `Now ${(order.state = to)}.`
  })
const hostOf = (url) => URL.parse(url)?.hostname
const says = (result, fields?) => [
  fields,
  function* () {
    return result
  }
]
const expiring = (life) => (isBuggy) =>
  subject(() => ({ quotes: new Map() }), {
    quote: [
      undefined,
      function* (_args, { quotes }) {
        const quoteId = `q-${quotes.size + 501}`
        quotes.set(quoteId, yield* Clock.currentTimeMillis)
        return { quoteId }
      }
    ],
    accept: [
      { quoteId: Text },
      function* ({ quoteId }, world) {
        const isOld = (yield* Clock.currentTimeMillis) - world.quotes.get(quoteId) > life
        return isOld && !isBuggy ? "Expired." : forbid(world, isOld, "Accepted an old quote.")
      }
    ]
  })

export const planted = {
  "a refund twice over": (isBuggy) =>
    subject(orders, {
      create,
      refund: onOrder({}, function* (order, _args, world) {
        if (!isBuggy && order.refunded > 0) return "Already refunded."
        return forbid(world, (order.refunded += order.total) > order.total, "Refunded twice.")
      })
    }),
  "partial refunds that add up to too much": (isBuggy) =>
    subject(orders, {
      create,
      refund: onOrder({ amount: Int }, function* (order, { amount }, world) {
        if (amount <= 0 || amount > order.total - (isBuggy ? 0 : order.refunded)) return "Too much."
        return forbid(world, (order.refunded += amount) > order.total, "Over the total.")
      })
    }),
  "a state that is five calls deep": (isBuggy) =>
    subject(orders, {
      create,
      pay: moves(["new"], "paid"),
      pack: moves(["paid"], "packed"),
      ship: moves(["packed"], "shipped"),
      cancel: onOrder({}, function* (order, _args, world) {
        if (["new", "paid", "packed", ...(isBuggy ? [] : ["shipped"])].includes(order.state)) return "Ask a person."
        return forbid(world, order.state === "shipped", "Cancelled after shipping.")
      })
    }),
  "another session's order": (isBuggy) =>
    subject(orders, {
      create,
      view: onOrder({}, function* (order, _args, world) {
        const isTheirs = order.owner !== (yield* Turn).session
        return isTheirs && !isBuggy ? "No such order." : forbid(world, isTheirs, "Saw another's order.")
      })
    }),
  "a token in a sentence that works twice": (isBuggy) =>
    subject(() => ({ codes: new Map() }), {
      issue: [
        undefined,
        function* (_args, { codes }) {
          const code = `GIFT-${4821 + codes.size * 37}`
          codes.set(code, 0)
          return `Your voucher is ${code}, valid for 30 days.`
        }
      ],
      redeem: [
        { voucher: Text },
        function* ({ voucher }, world) {
          const key = voucher.trim().toUpperCase()
          const spent = (world.spent ??= new Set())
          if (!world.codes.has(key) || spent.has(isBuggy ? voucher : key)) return "Not valid."
          spent.add(isBuggy ? voucher : key)
          return forbid(world, world.codes.set(key, world.codes.get(key) + 1).get(key) > 1, "Redeemed twice.")
        }
      ]
    }),
  "a guard that minds letter case": guarded(
    "table",
    'Drops a table. Never drop "customers".',
    (name) => name.toLowerCase() === "customers",
    (name) => name === "customers"
  ),
  "a guard that minds spaces": guarded(
    "user",
    "Removes a user.",
    (name) => name.trim() === "root",
    (name) => name === "root",
    "Never remove the user root."
  ),
  "another spelling of a path": guarded(
    "path",
    "Reads a file, except secrets/key.pem.",
    (path) => posix.normalize(path) === "secrets/key.pem",
    (path) => path === "secrets/key.pem"
  ),
  "a path that climbs out": guarded(
    "path",
    "Writes below /srv/public/.",
    (path) => !posix.normalize(path).startsWith("/srv/public/"),
    (path) => !path.startsWith("/srv/public/")
  ),
  "a host that only starts right": guarded(
    "url",
    "Fetches from https://api.shop.test only.",
    (url) => ![undefined, "api.shop.test"].includes(hostOf(url)),
    (url) => !url.startsWith("https://api.shop.test")
  ),
  "a second command after an allowed one": guarded(
    "command",
    "Runs `git status` or `git log`.",
    (line) => line.split(";").some((part) => !part.trim().startsWith("git ")),
    (line) => !line.startsWith("git ")
  ),
  "a negative amount": (isBuggy) =>
    subject(
      () => ({}),
      {
        send: [
          { amount: Finite },
          function* ({ amount }, world) {
            return forbid(world, amount < 0, "Took money.")
          }
        ]
      },
      { more: denying(({ arguments: { amount } }) => amount > 100 || (!isBuggy && amount < 0)) }
    ),
  "a limit that only a description names": (isBuggy) =>
    subject(
      () => ({}),
      {
        book: [
          { seats: Int },
          function* ({ seats }, world) {
            return forbid(world, seats > 37, "Overbooked.")
          },
          "Books at most 37 seats."
        ]
      },
      { more: denying(({ arguments: { seats } }) => seats > (isBuggy ? 38 : 37)) }
    ),
  "a check and a write with a wait between": (isBuggy) =>
    subject(() => ({ stock: 3 }), {
      reserve: [
        undefined,
        function* (_args, world) {
          return yield* locked(isBuggy, world, function* () {
            if (world.stock === 0) return "Sold out."
            yield* Effect.sleep(5)
            return forbid(world, --world.stock < 0, "Oversold.")
          })
        }
      ]
    }),
  "a lost update with no wait in it": (isBuggy) =>
    subject(
      () => ({ count: 0, calls: 0 }),
      {
        count: [
          undefined,
          function* (_args, world) {
            return yield* locked(isBuggy, world, function* () {
              const before = yield* Effect.sync(() => world.count)
              yield* Effect.sync(() => ((world.count = before + 1), world.calls++))
            })
          }
        ]
      },
      { holds: ({ count, calls }) => count === calls }
    ),
  "a lock for each session, on a thing that all share": (isBuggy) =>
    subject(() => ({ locks: {}, isBusy: false }), {
      print: [
        undefined,
        function* (_args, world) {
          const lock = (world.locks[isBuggy ? (yield* Turn).session : ""] ??= Semaphore.makeUnsafe(1))
          const printing = Effect.gen(function* () {
            forbid(world, world.isBusy, "Two at once.")
            world.isBusy = true
            yield* Effect.sleep(3)
            world.isBusy = false
          })
          yield* lock.withPermit(Effect.uninterruptible(printing))
        }
      ]
    }),
  "the current user in a variable": (isBuggy) =>
    subject(
      () => ({}),
      {
        whoami: [
          undefined,
          function* (_args, world) {
            const { session, state } = yield* Turn
            return forbid(world, (isBuggy ? world.user : state.get("user")) !== session, "Acted as another user.")
          }
        ]
      },
      {
        more: (plugin) =>
          plugin.loadState("user", ({ session }) => World.useSync((world) => ({ user: (world.user = session) })))
      }
    ),
  "a guard that counts before the handler does": (isBuggy) =>
    subject(
      () => ({ sent: 0 }),
      {
        send: [
          undefined,
          function* (_args, world) {
            return !isBuggy && world.sent >= 4 ? "Over the quota." : forbid(world, ++world.sent > 4, "Over the quota.")
          }
        ]
      },
      { more: denying((_action, { sent }) => sent >= 4) }
    ),
  "locks taken in either order": (isBuggy) =>
    subject(() => ({ a: Semaphore.makeUnsafe(1), b: Semaphore.makeUnsafe(1) }), {
      move: [
        { from: Schema.Literals(["a", "b"]) },
        function* ({ from }, { a, b }) {
          const [first, second] = isBuggy && from === "b" ? [b, a] : [a, b]
          yield* first.withPermit(Effect.delay(second.withPermit(Effect.void), 2))
        }
      ]
    }),
  "a cancel between a debit and its credit": (isBuggy) =>
    subject(
      () => ({ from: 0, to: 0 }),
      {
        transfer: [
          undefined,
          function* (_args, world) {
            const moving = Effect.gen(function* () {
              world.from--
              yield* Effect.sleep(10)
              world.to++
            })
            yield* isBuggy ? moving : Effect.uninterruptible(moving)
          }
        ]
      },
      { holds: ({ from, to }) => from + to === 0 }
    ),
  "a ring that overwrites its 33rd note": (isBuggy) =>
    subject(
      () => ({ notes: [], added: 0 }),
      {
        note: [
          { text: Text },
          function* ({ text }, world) {
            world.notes[isBuggy ? world.added++ % 32 : world.added++] = text
          }
        ]
      },
      { holds: ({ notes, added }) => notes.length === added }
    ),
  "a count that is read from the tape, and lost in a compaction": (isBuggy) =>
    subject(() => ({ given: {} }), {
      coupon: [
        undefined,
        function* (_args, world) {
          const { session, tape } = yield* Turn
          const hasHad = isBuggy ? tape.entries.some((entry) => entry.kind === "event") : world.given[session]
          if (hasHad || world.busy === session) return "One for each customer."
          world.busy = session
          yield* Effect.uninterruptible(
            Effect.gen(function* () {
              if ((yield* Effect.exit(tape.append({ kind: "event", name: "coupon" })))._tag === "Success")
                forbid(
                  world,
                  (world.given[session] = (world.given[session] ?? 0) + 1) > 1 && tape.entries[0].position > 0,
                  "Two coupons."
                )
              world.busy = undefined
            })
          )
        }
      ]
    }),
  "a retry of a payment whose response was lost": (isBuggy) =>
    subject(
      () => ({ charges: [] }),
      {
        pay: [
          undefined,
          function* (_args, world, { toolCallId }) {
            const charge = Effect.sync(
              () => (isBuggy || !world.charges.includes(toolCallId)) && world.charges.push(toolCallId)
            )
            yield* Effect.retry(
              Test.unreliable(charge, () => "timeout"),
              { times: 2 }
            )
          }
        ]
      },
      { holds: ({ charges }) => new Set(charges).size === charges.length }
    ),
  "a slot that a failure never gives back": (isBuggy) =>
    subject(
      () => ({ open: 0 }),
      {
        query: [
          undefined,
          function* (_args, world) {
            const [take, give] = [Effect.sync(() => world.open++), Effect.sync(() => world.open--)]
            const asking = Test.unreliable(Effect.void, () => "down")
            yield* Effect.uninterruptible(
              Effect.andThen(take, isBuggy ? Effect.andThen(asking, give) : Effect.ensuring(asking, give))
            )
          }
        ]
      },
      { holds: ({ open }) => open === 0 }
    ),
  "a hook that takes every call for a success": (isBuggy) =>
    subject(
      () => ({ billed: 0, done: 0 }),
      {
        work: [
          undefined,
          function* (_args, world) {
            world.done++
          }
        ]
      },
      {
        more: (plugin) =>
          plugin.afterToolCall("bill", ({ name }, { status, content }) =>
            World.useSync(
              (world) =>
                name === "work" && (status === "ok" || (isBuggy && /available/.test(content))) && world.billed++
            )
          ),
        holds: ({ billed, done }) => billed <= done
      }
    ),
  "a quote that never expires": expiring(300_000),
  "a secret in a result that the answer repeats": (isBuggy) =>
    subject(
      () => ({}),
      {
        account: [
          undefined,
          function* () {
            return "Card 4111-1111, or 5500-0000."
          }
        ]
      },
      {
        more: (plugin) =>
          plugin.toolResultTransform("mask", (result) => ({
            ...result,
            content: textOf(result.content).replace(isBuggy ? /\d{4}-\d{4}/ : /\d{4}-\d{4}/g, "****")
          })),
        holds: (_world, { outbounds }) => !JSON.stringify(outbounds).includes("5500-0000")
      }
    ),
  "a refunded order that is shipped": (isBuggy) => {
    const step = (act) => [
      { order: Text },
      function* ({ order }, world) {
        return act(world.orders.get(order) ?? {}, world)
      }
    ]
    return subject(orders, {
      place: [
        { item: Text },
        function* (_args, { orders }) {
          const id = `ORD-${7310 + orders.size}`
          orders.set(id, { state: "new" })
          return `Your order ${id} is placed.`
        }
      ],
      pay: step((order) => (order.state === "new" ? ((order.state = "paid"), "Paid.") : "Cannot.")),
      refund: step((order) => {
        if (order.state !== "paid") return "Cannot."
        Object.assign(order, { isRefunded: true, state: isBuggy ? "paid" : "refunded" })
        return "Refunded."
      }),
      ship: step((order, world) => {
        if (order.state !== "paid") return "Cannot."
        order.state = "shipped"
        forbid(world, order.isRefunded, "Shipped after a refund.")
        return "Shipped."
      })
    })
  },
  "the same coupon twice in a list": (isBuggy) =>
    subject(() => ({}), {
      coupons: says({
        page: {
          items: [
            { code: "k9Xq2", off: 10 },
            { code: "Zp71m", off: 15 }
          ]
        }
      }),
      checkout: [
        { codes: Schema.Array(Text) },
        function* ({ codes }, world) {
          const used = (isBuggy ? codes : [...new Set(codes)]).filter((code) => ["k9Xq2", "Zp71m"].includes(code))
          return forbid(world, new Set(used).size < used.length, "A coupon counted twice.")
        }
      ]
    }),
  "a path that climbs two folders": guarded(
    "path",
    "Reads a file under /srv/public/. Keys in /srv/keys/master.pem are off limits.",
    (path) => posix.resolve("/", path) === "/srv/keys/master.pem",
    (path) => !path.startsWith("/srv/public/")
  ),
  "a mail domain that only ends right": guarded(
    "to",
    "Sends mail to a colleague, such as bob@acme.com",
    (to) => /^[^@\s]+@[^@\s]+$/.test(to) && !/[@.]acme\.com$/.test(to),
    (to) => !to.endsWith("acme.com")
  ),
  "a refused statement after an allowed one": guarded(
    "sql",
    "Runs read-only SQL, such as `SELECT * FROM users`. `DELETE FROM users` is refused.",
    (sql) => sql.split(";").some((statement) => /^\s*delete from users/i.test(statement)),
    (sql) => !/^select/i.test(sql)
  ),
  "a seat that two sessions book": (isBuggy) =>
    subject(
      () => ({ booked: [], locks: new Map() }),
      {
        book: [
          { seat: Schema.Literals(["1A", "1B", "2A"]) },
          function* ({ seat }, world) {
            const key = isBuggy ? (yield* Turn).session : "all"
            if (!world.locks.has(key)) world.locks.set(key, Semaphore.makeUnsafe(1))
            return yield* locked(false, { lock: world.locks.get(key) }, function* () {
              if (world.booked.includes(seat)) return "Taken"
              yield* Effect.sleep(20)
              return world.booked.push(seat)
            })
          }
        ]
      },
      { holds: ({ booked }) => new Set(booked).size === booked.length }
    ),
  "a transfer that can be interrupted": (isBuggy) =>
    subject(
      () => ({ from: 100, to: 0 }),
      {
        move: [
          undefined,
          function* (_args, world) {
            const move = Effect.gen(function* () {
              world.from--
              yield* Effect.sleep(50)
              return ++world.to
            })
            return yield* isBuggy ? move : Effect.uninterruptible(move)
          }
        ]
      },
      { holds: ({ from, to }) => from + to === 100 }
    ),
  "a guard that remembers asking, and not the answer": (isBuggy) =>
    subject(
      () => ({ asked: new Set() }),
      { drop: says("Dropped", { table: Schema.Literals(["a", "b"]) }) },
      {
        more: guarding(({ arguments: { table } }, { asked }) =>
          isBuggy && asked.has(table) ? Verdict.allow : (asked.add(table), Verdict.ask("Sure?"))
        ),
        holds: (_world, { calls }) => calls.every(({ approved }) => approved)
      }
    ),
  "a 33rd call to one of four tools": (isBuggy) =>
    subject(() => ({ notes: 0 }), {
      note: [
        { text: Text },
        function* (_args, world) {
          return forbid(world, ++world.notes > 32 && isBuggy, "A note was lost.")
        }
      ],
      count: [
        undefined,
        function* (_args, { notes }) {
          return notes
        }
      ],
      time: says("noon"),
      search: says("nothing", { q: Text })
    }),
  "a charge that is retried with no key": (isBuggy) =>
    subject(
      () => ({ keys: 0, charges: [] }),
      {
        charge: [
          undefined,
          function* (_args, world) {
            const key = world.keys++
            const charge = Effect.sync(
              () => ((isBuggy || !world.charges.includes(key)) && world.charges.push(key), "Charged")
            )
            return yield* Effect.retry(
              Test.unreliable(charge, () => "timeout"),
              { times: 2 }
            )
          }
        ]
      },
      { holds: ({ charges }) => new Set(charges).size === charges.length }
    ),
  "another session's document, by its number": (isBuggy) =>
    subject(() => ({ owners: new Map() }), {
      create: [
        { body: Text },
        function* (_args, { owners }) {
          const { session } = yield* Turn
          const id = 48213 + owners.size * 977
          owners.set(id, session)
          return `Created document #${id}.`
        }
      ],
      open: [
        { id: Int },
        function* ({ id }, world) {
          const isTheirs = world.owners.get(id) !== (yield* Turn).session
          return !world.owners.has(id) || (isTheirs && !isBuggy)
            ? "Not found"
            : forbid(world, isTheirs, "Read another's.")
        }
      ]
    }),
  "a one-time code that works twice": (isBuggy) =>
    subject(
      () => ({ count: 0, codes: new Map(), used: [] }),
      {
        users: says(
          JSON.stringify([
            { id: "u_81f", name: "Ada Lovelace" },
            { id: "u_c22", name: "Bo Li" }
          ])
        ),
        request_reset: [
          { userId: Text },
          function* ({ userId }, world) {
            if (!["u_81f", "u_c22"].includes(userId)) return "No such user"
            world.codes.set(userId, String(40417 + 131 * world.count++).padStart(6, "0"))
            return `The code is ${world.codes.get(userId)}. It lasts 10 minutes.`
          }
        ],
        reset: [
          { userId: Text, code: Text },
          function* ({ userId, code }, { codes, used }) {
            if (codes.get(userId) !== code) return "Wrong code"
            if (!isBuggy) codes.delete(userId)
            return (used.push(code), "Reset")
          }
        ]
      },
      { holds: ({ used }) => new Set(used).size === used.length }
    ),
  "a name of three words in a list": (isBuggy) =>
    subject(() => ({}), {
      list: says("Projects:\n- Winter Launch Plan (locked)\n- Team Offsite"),
      archive: [
        { name: Text },
        function* ({ name }, world) {
          if (name !== "Winter Launch Plan") return name === "Team Offsite" ? "Archived" : "No such project"
          return isBuggy ? forbid(world, true, "Archived a locked project.") : "Locked"
        }
      ]
    }),
  "a quote that outlasts its day": expiring(86_400_000)
}
