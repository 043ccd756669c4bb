import type { EnvironmentOptions } from "../../stage/index.ts"

/** The options of `layerBubblewrap`: which paths the sandbox shows. A relative path starts from the workspace. */
export interface BubblewrapOptions extends EnvironmentOptions {
  /** The bubblewrap program: a path, or a name to look for in `PATH`. The default is `bwrap`. */
  readonly program?: string | undefined
  /** More paths to show read-only, such as a toolchain in the home directory. */
  readonly readable?: ReadonlyArray<string> | undefined
  /** More paths that commands may change. */
  readonly writable?: ReadonlyArray<string> | undefined
}
