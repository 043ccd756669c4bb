/** This machine's files and processes. The module is imported when a tool first needs them. */
import * as NodeChildProcessSpawner from "@effect/platform-node/NodeChildProcessSpawner"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodePath from "@effect/platform-node/NodePath"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"

// Neither service holds anything, so both outlive their Layer.
export const machine = Effect.provide(
  Effect.all({ files: FileSystem, spawner: ChildProcessSpawner }),
  Layer.provideMerge(NodeChildProcessSpawner.layer, [NodeFileSystem.layer, NodePath.layer])
).pipe(Effect.runSync)
