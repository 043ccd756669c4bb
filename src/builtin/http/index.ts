/** The router over HTTP: an `HttpApi`, and the Layer that serves it in any Effect server. */
export { Api } from "./Api.ts"
export type { HttpLimits } from "./authentication.ts"
export { type Action, notTheAsker, ownSessions, type Principal } from "./authorization.ts"
export { type HttpOptions, layer } from "./layer.ts"
export type { Outcome, SessionEvent } from "./SessionEvent.ts"
