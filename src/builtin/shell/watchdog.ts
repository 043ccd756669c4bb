/**
 * Ends a local command when this process dies without closing its scopes, as by SIGKILL.
 *
 * A second bash, in a session of its own, waits for the end of a pipe that only this process holds. It then finds and
 * ends the command's processes by the rules of `strays.ts`, which cannot run by then.
 */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as ChildProcess from "effect/process/ChildProcess"
import type { Environment } from "../../stage/index.ts"
import { FLAGS } from "./relay.ts"
import { canTrack } from "./strays.ts"

/**
 * `known` holds start times by process id, so that an id which is used again is left alone. After the `set`, `$1` is a
 * process's state, `$2` its parent, `$4` its session and `$20` its start time. With no mark, only the group is signalled.
 */
const SCRIPT = `trap '' TERM
mark=$1
read -r leader
read -r
signal() {
  local name=$1 found=() more=$mark file stat pid
  local marked=$([[ $mark ]] && command -p grep -lsF "$mark" /proc/[0-9]*/environ)
  while [[ $more ]]; do
    more=
    for file in /proc/[0-9]*/stat; do
      stat=; read -rd '' stat < "$file"
      pid=\${stat%% *}
      set -- \${stat##*) }
      [[ $stat && $1 != Z && ! \${found[pid]} ]] || continue
      if [[ $4 == "$leader" || \${found[$2]} || \${known[pid]} == "\${20}" || $marked == */$pid/* ]]; then
        found[pid]=1 known[pid]=\${20} more=1
      fi
    done
  done
  if [[ $mark ]]; then kill -"$name" "\${!found[@]}"; else kill -"$name" -- "-$leader"; fi
}
signal TERM || exit
command -p sleep 1
for _ in {1..50}; do signal KILL || exit; done`

/**
 * Watches until the scope closes. Call it before the command starts, with the mark that the command inherits. It gives
 * the function that tells the watchdog the command's process id.
 */
export const watch = Effect.fnUntraced(function* (spawn: Environment["Service"]["spawn"], mark: string) {
  const { stdin } = yield* spawn(
    ChildProcess.make("bash", [...FLAGS, SCRIPT, "capstan-watchdog", canTrack ? mark : ""], {
      cwd: "/",
      env: { PATH: process.env.PATH },
      stdin: { stream: "pipe", endOnDone: false },
      stdout: "ignore",
      stderr: "ignore",
      killSignal: "SIGKILL"
    })
  )
  return (leader: number) => Stream.run(Stream.make(Buffer.from(`${leader}\n`)), stdin)
})
