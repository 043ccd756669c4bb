/** The inspector's page. It runs in a browser, and knows only the HTTP API. */
import { render } from "preact"
import { App } from "./App.tsx"
import { takeTokenFromLink } from "./data/api.ts"

takeTokenFromLink()
addEventListener("hashchange", () => takeTokenFromLink() && location.reload())
render(<App />, document.body)
