/** The runtime on `effect/cluster`. */
export * as Cluster from "./Cluster.ts"
