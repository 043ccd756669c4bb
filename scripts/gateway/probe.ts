// Loaded into the gateway. It answers each message from its parent with the memory in use after a full collection.
process.on("message", () => {
  globalThis.gc?.()
  process.send?.(process.memoryUsage())
})
process.on("disconnect", () => process.exit(1))
process.channel?.unref()
