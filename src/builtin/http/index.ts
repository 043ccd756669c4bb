/** The router over HTTP: an `HttpApi`, and the Layer that serves it in any Effect server. */
export { Api } from "./Api.ts"
export type { HttpLimits, Principal } from "./authentication.ts"
export { type Action, notTheAsker, ownSessions } from "./authorization.ts"
export { type HttpOptions, layer } from "./layer.ts"
export type { Outcome, SessionEvent } from "./SessionEvent.ts"
