/** Channels, and the router that joins them to the runtime. */
export { Admission, type Snapshot } from "../core/Admission.ts"
export type { RouterLimits } from "./admit.ts"
export type { Channel, ChannelContribution, ChannelKind, Inbound, OpenChannel, Outbound } from "./Channel.ts"
export { Router, type RouterOptions } from "./Router.ts"
export {
  type Accepted,
  type Activity,
  Busy,
  type ChannelState,
  type RouterService,
  type SessionRef,
  type SubmitOptions
} from "./RouterService.ts"
