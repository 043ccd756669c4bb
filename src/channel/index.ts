/** Channels, and the router that joins them to the runtime. */
export { Admission, type Snapshot } from "../core/Admission.ts"
export type { RouterLimits } from "./admit.ts"
export type { Channel, ChannelContribution, OpenChannel, Outbound } from "./Channel.ts"
export type { ChannelKind } from "./RouterService.ts"
export type { Inbound } from "../session/Sessions.ts"
export { Router, type RouterOptions } from "./Router.ts"
export {
  type Accepted,
  Busy,
  type ChannelState,
  type Health,
  type Queued,
  type RouterService,
  type SessionRef,
  type SubmitOptions
} from "./RouterService.ts"
export type { Activity } from "../session/Sessions.ts"
export type { SetAside } from "../session/setAside.ts"
export * as Timers from "./Timers.ts"
export type { Timer } from "../session/timers.ts"
export { listWaiting, WaitingItem } from "./listWaiting.ts"
export { findAsks, ownerOf } from "./owners.ts"
export { backgroundReporter } from "../session/background.ts"
