/** Sends spans and metrics to an OpenTelemetry collector. */
export { CaptureContent } from "../stage/span.ts"
export { layer, type TelemetryOptions } from "./layer.ts"
