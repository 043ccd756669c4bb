/** The ways to test an agent. */
export { check, crashEverywhere, simulate } from "./checks.ts"
export { fakeChannel as channel } from "./fakeChannel.ts"
export { law } from "./Law.ts"
export { layer } from "./layer.ts"
export { replay } from "./replay/replay.ts"
export { call } from "./Reply.ts"
export { resource } from "./resource.ts"
export { transcript } from "./transcript.ts"
