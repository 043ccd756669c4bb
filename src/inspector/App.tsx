import { useLayoutEffect, useRef, useState } from "preact/hooks"
import type { Host } from "../builtin/http/Inspection.ts"
import { type Failure, get, hasToken, keepToken } from "./data/api.ts"
import { go, linkTo, type Route, useRoute } from "./data/route.ts"
import { focusOn, useKeys } from "./data/useKeys.ts"
import { useLoad } from "./data/useLoad.ts"
import { Session } from "./Session.tsx"
import { Sessions } from "./Sessions.tsx"
import { Evals } from "./views/Evals.tsx"
import { Plugins } from "./views/Plugins.tsx"
import { Waiting } from "./views/Waiting.tsx"

const KEYS = [
  ["/", "Search sessions; ↓ and ↑ go through them"],
  ["j k", "The next or the previous model call"],
  ["J K", "The next or the previous turn"],
  ["l", "Follow the latest"],
  ["d", "Details only"],
  ["m", "Write a message; Enter sends, Ctrl+Enter steers"],
  ["n", "A new session"],
  ["w", "Everything that waits"],
  ["e", "Evals"],
  ["p", "Plugins"],
  ["t", "Light or dark"],
  ["?", "These keys"]
] as const

const Keys = () => (
  <dl class="keys">
    {KEYS.map(([keys, what]) => (
      <div>
        <dt>
          {keys.split(" ").map((key) => (
            <kbd>{key}</kbd>
          ))}
        </dt>
        <dd>{what}</dd>
      </div>
    ))}
  </dl>
)

const THEME = "capstan.theme"

/** It is the system's until another is chosen. */
const useThemeSwitch = () => {
  const [theme, setTheme] = useState(localStorage.getItem(THEME))
  useLayoutEffect(() => void (document.documentElement.style.colorScheme = theme ?? ""), [theme])
  return () => {
    const isDark = theme === null ? matchMedia("(prefers-color-scheme: dark)").matches : theme === "dark"
    localStorage.setItem(THEME, isDark ? "light" : "dark")
    setTheme(localStorage.getItem(THEME))
  }
}

const freshId = () => `web-${crypto.getRandomValues(new BigUint64Array(1))[0]!.toString(36).slice(0, 8)}`

const Inspector = ({ host, switchTheme }: { host: Host; switchTheme: () => void }) => {
  const route = useRoute()
  const { session, view } = route
  const evals = useLoad((signal) => get("evals", {}, signal), [], { every: 10_000 }).value?.evals
  const help = useRef<HTMLDialogElement>(null)
  const [begun, setBegun] = useState<string>()
  const showKeys = () => help.current?.showModal()
  const begin = () => {
    if (host.readOnly !== undefined) return
    const id = freshId()
    setBegun(id)
    go({ session: id })
  }
  /** Asking for the view that is open goes back to the session. */
  const toggled = (to: Route["view"]): Route => ({ ...route, view: view === to ? undefined : to })
  const viewLink = (to: Route["view"], label: string) => (
    <a href={linkTo(toggled(to))} aria-current={view === to}>
      {label}
    </a>
  )
  useKeys({
    "/": () => focusOn("search"),
    "?": showKeys,
    n: begin,
    w: () => go(toggled("waiting")),
    e: () => go(toggled("evals")),
    p: () => go(toggled("plugins")),
    t: switchTheme
  })
  useLayoutEffect(() => {
    document.title = session ? `${session} · Capstan` : "Capstan"
    if (session === begun) focusOn("message")
  }, [session])

  return (
    <div class="app" data-open={session !== undefined || view !== undefined}>
      <nav aria-label="Capstan">
        <header class="bar">
          <a class="brand" href="#" title={host.namespace}>
            Capstan
          </a>
          <button type="button" disabled={host.readOnly !== undefined} onClick={begin}>
            New session
          </button>
        </header>
        <Sessions open={view ? undefined : session} />
        <footer>
          <span class="views">
            {viewLink("waiting", "Waiting")}
            {evals?.length ? viewLink("evals", "Evals") : null}
            {viewLink("plugins", "Plugins")}
          </span>
          <button type="button" onClick={switchTheme}>
            Theme
          </button>
          <button type="button" onClick={showKeys}>
            Keys
          </button>
        </footer>
      </nav>
      {view === "waiting" ? (
        <Waiting />
      ) : view === "evals" ? (
        <Evals namespace={host.namespace} names={evals} chosen={route.eval} />
      ) : view ? (
        <Plugins host={host} />
      ) : session ? (
        <Session key={session} session={session} route={route} isNew={session === begun} readOnly={host.readOnly} />
      ) : (
        <main class="welcome">
          <h1>Choose a session</h1>
          <p class="faint">These are the sessions of {host.namespace}</p>
          {host.readOnly !== undefined && (
            <p class="off">
              <b>Sending is off.</b> {host.readOnly}
            </p>
          )}
          <Keys />
        </main>
      )}
      <dialog ref={help} aria-label="Keys">
        <Keys />
        <button type="button" onClick={() => help.current?.close()}>
          Close
        </button>
      </dialog>
    </div>
  )
}

const SignIn = ({ isRefused, onToken }: { isRefused: boolean; onToken: () => void }) => {
  const [token, setToken] = useState("")
  const submit = (event: Event) => {
    event.preventDefault()
    keepToken(token.trim())
    onToken()
  }
  return (
    <form class="welcome" onSubmit={submit}>
      <h1 class="brand">Capstan</h1>
      <p class="faint">Give the token that the server printed, or its CAPSTAN_TOKEN.</p>
      {isRefused && (
        <p class="failure" role="alert">
          That token is not this server's.
        </p>
      )}
      <input
        type="password"
        aria-label="Token"
        required
        pattern="\s*[!-~]+\s*"
        autofocus
        autocomplete="off"
        value={token}
        onInput={(event) => setToken(event.currentTarget.value)}
      />
      <button type="submit" class="primary">
        Open
      </button>
    </form>
  )
}

export const App = () => {
  const [answered, setAnswered] = useState<Failure>()
  const { failure, value: host } = useLoad((signal) => get("host", {}, signal), [answered], { every: 10_000 })
  const switchTheme = useThemeSwitch()
  if (failure?.status === 401)
    return <SignIn isRefused={hasToken() && failure !== answered} onToken={() => setAnswered(failure)} />
  return host ? <Inspector host={host} switchTheme={switchTheme} /> : <p class="welcome">{failure?.message}</p>
}
